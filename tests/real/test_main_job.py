"""A git push becomes a running service and its credentials, and its removal ends them."""

from tests.support.manifests import binding, instance

QUICK = ("--min-backoff", "50ms", "--rotation-overlap", "0")


def calls_in(diff):
    return sorted(call for change in diff.json["changes"] for call in change["operations"])


def test_create_update_and_delete_go_through_git(world):
    world.repo.commit(instance("orders", parameters={"size": 1}), binding("orders"))
    world.agent.sync()
    [held] = world.broker.instances.values()
    [bound] = world.broker.bindings.values()
    assert held.parameters == {"size": 1}
    assert world.cluster.secret("orders")["password"] == bound.credentials["password"]
    assert world.cluster.is_ready("ServiceInstance", "orders")
    assert world.cluster.is_ready("ServiceBinding", "orders")

    world.repo.commit(instance("orders", "medium", parameters={"size": 2}))
    world.agent.sync()
    [held] = world.broker.instances.values()
    assert (held.plan_id, held.parameters) == (world.broker.plan("medium")["id"], {"size": 2})

    world.repo.remove("orders", "orders-binding")
    world.agent.sync()
    assert world.broker.operations() == ["provision", "bind", "update", "unbind", "deprovision"]
    assert world.broker.instances == world.broker.bindings == {}
    for kind in ("ServiceInstance", "ServiceBinding", "Secret"):
        assert world.cluster.find(kind, "orders") is None
