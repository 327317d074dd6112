import gc

import pytest

pytest.register_assert_rewrite("tests.support")
gc.set_threshold(50_000)  # By default the collector takes a seventh of the simulation's time.
