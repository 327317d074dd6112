import gc

from agent.core.cluster.store import Store
from tests.support.manifests import binding, instance


def stores():
    return sum(type(each) is Store for each in gc.get_objects())


def test_no_copy_of_the_cluster_waits_for_the_garbage_collector(sim):
    sim.settle()
    gc.disable()
    try:
        before = stores()
        sim.repo.commit(instance("orders"), binding("orders"))
        sim.settle()
        assert stores() <= before
    finally:
        gc.enable()
