"""The operations that `diff` names are exactly those that a sync then performs."""

import random
from collections import defaultdict

import pytest

from agent.core.lifecycle.status import read_journal
from agent.model.objects import key_of
from tests.simulation.model_broker import CHANGES
from tests.support.repository_states import next_state


def calls_by_object(sim):
    """Settles. A call belongs to the object that has recorded it as under way."""
    made = defaultdict(list)

    def record(call):
        if call.name in CHANGES:
            for obj in sim.cluster.objects.values():
                operation = obj["kind"].startswith("Service") and read_journal(obj).operation
                if operation and call.path.endswith(f"/{operation.request.id}"):
                    return made[key_of(obj)].append(call.name)
            made[call.path].append(call.name)
        return None

    sim.broker.on_call = record
    sim.settle()
    return dict(made)


@pytest.mark.parametrize("seed", range(40))
def test_for_random_pairs_of_states_each_object_gets_the_calls_that_the_diff_named(sim, seed):
    rng, state = random.Random(seed), {}
    for edits in (8, 3, 3, 5):
        before, state = state, next_state(rng, state, edits)
        sim.crash()
        sim.repo.commit(state, remove=before)
        changes = [each for each in sim.diff().changes if not each.hold]
        foretold = {
            each.key: list(map(str, each.operations)) for each in changes if each.operations
        }
        sim.restart()
        assert calls_by_object(sim) == foretold, (before, state)
        assert [each for each in sim.diff().changes if each.operations and not each.hold] == []
