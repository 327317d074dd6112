from contextlib import closing

import pytest

from tests.simulation.world import Simulation


@pytest.fixture
def sim():
    with closing(Simulation()) as simulation:
        yield simulation
        print(simulation.last_steps())  # Pytest shows it only for a test that has failed.
