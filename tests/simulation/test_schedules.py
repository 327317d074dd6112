"""Seeded schedules of edits, accidents and faults. `make soak` runs fifty times as many."""

import os
import subprocess
import sys

import pytest

from tests.simulation.schedule import run_schedule

SCHEDULES, BATCH = 2000, 100


@pytest.mark.parametrize("first", range(0, SCHEDULES, BATCH))
def test_the_promises_hold_at_every_step_and_all_heals(first):
    for seed in range(first, first + BATCH):
        assert "faults stop" in "\n".join(run_schedule(seed))


def test_a_seed_replays_exactly_in_another_process():
    script = (
        "from tests.simulation.soak import quietly; from tests.simulation.schedule import *;"
        "quietly(); print([run_schedule(seed) for seed in range(25)])"
    )

    def traces(hash_seed):
        env = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run(
            [sys.executable, "-c", script], env=env, capture_output=True, check=True
        ).stdout

    assert traces("1") == traces("2")
