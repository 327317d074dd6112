"""One whole life of an instance and its binding, with a crash at each await in turn."""

from contextlib import closing
from datetime import timedelta

import pytest

from agent.model import names
from tests.simulation.convergence import check_converged
from tests.simulation.promises import Promises
from tests.simulation.world import Simulation
from tests.support.manifests import binding, instance


def live_a_whole_life(plan, refuses_replays, crash_at):
    """Returns the number of moments at which the agent could have died."""
    with closing(Simulation()) as sim:
        sim.configure(rotation_overlap=timedelta(seconds=5))
        sim.broker.refuses_replays, sim.chaos.crash_at = refuses_replays, crash_at
        promises = Promises(sim)
        moved = {names.MOVED_FROM: "orders"}
        steps = [
            ([instance("orders", plan, parameters={"size": 1}), binding("orders")], []),
            (
                [
                    instance("orders", plan, parameters={"size": 2}),
                    binding("orders", parameters={"n": 1}),
                ],
                [],
            ),
            (
                [
                    instance("sales", plan, parameters={"size": 2}, annotations=moved),
                    binding("orders", "sales", parameters={"n": 1}),
                ],
                ["orders"],
            ),
            ([], ["sales", "orders-binding"]),
        ]
        ids = set()
        for declarations, removed in steps:
            sim.repo.commit(*declarations, remove=removed)
            sim.settle()
            try:
                check_converged(sim, promises, {})
            except AssertionError as error:
                raise AssertionError(f"Crash {crash_at}: {error}\n{sim.last_steps()}") from error
            assert not promises.disowned
            ids |= sim.broker.instances.keys()
        assert len(ids) == 1
        assert sim.broker.instances == sim.broker.bindings == {}
        assert sim.cluster.list("RetainedInstance") == sim.cluster.list("Secret") == []
        return sim.chaos.passages


@pytest.mark.parametrize(
    ("plan", "refuses_replays"), [("small", False), ("small", True), ("slow", False)]
)
def test_no_crash_needs_a_person_or_leaves_anything_behind(plan, refuses_replays):
    moments = live_a_whole_life(plan, refuses_replays, crash_at=None)
    assert moments > 80
    for moment in range(1, moments + 1):
        live_a_whole_life(plan, refuses_replays, crash_at=moment)
