"""What the source loop follows, adopts and reverts, and when it refuses to prune."""

import json

from tests.support.agent import QUICK
from tests.support.manifests import binding, instance
from tests.support.waiting import eventually


def test_a_branch_a_tag_or_a_commit_is_followed(world):
    first = world.repo.commit(instance("orders", parameters={"from": "commit"}))
    world.repo.commit(instance("orders", parameters={"from": "tag"}))
    world.repo.tag("v1", annotated=True)
    world.repo.switch("staging")
    world.repo.commit(instance("orders", parameters={"from": "branch"}))
    world.repo.switch("main")
    world.repo.commit(instance("orders", parameters={"from": "main"}))

    for ref, origin in ((first, "commit"), ("v1", "tag"), ("staging", "branch")):
        world.agent.sync("--ref", ref)
        assert [each.parameters for each in world.broker.instances.values()] == [{"from": origin}]


def test_yaml_and_json_under_the_path_are_read_and_a_missing_path_prunes_nothing(empty_world):
    world = empty_world
    as_json = json.dumps(instance("carts", namespace=world.namespace))
    declarations = [world.broker_declaration(), instance("orders")]
    world.repo.commit(
        {"live/all.yaml": declarations, "live/deep/carts.json": as_json}, instance("outside")
    )
    world.agent.sync("--path", "live")
    assert world.cluster.names("ServiceInstance") == ["carts", "orders"]

    assert "lvie" in world.agent.sync("--path", "lvie", "--allow-empty", expect=2).logs
    assert world.cluster.names("ServiceInstance") == ["carts", "orders"]
    assert world.broker.operations() == ["provision", "provision"]


def test_an_object_made_by_hand_is_left_alone_until_git_declares_it(world):
    world.agent.start(*QUICK)
    world.cluster.create(instance("orders"))
    made = world.wait_until_ready("ServiceInstance", "orders")
    world.wait_until_synced(world.repo.commit())

    world.wait_until_synced(world.repo.commit(instance("orders")))
    adopted = world.instance("orders")
    assert adopted["metadata"]["uid"] == made["metadata"]["uid"]
    assert adopted["spec"]["externalID"] == made["spec"]["externalID"]
    assert world.broker.operations() == ["provision"]

    world.wait_until_synced(world.repo.remove("orders"))
    assert world.broker.operations() == ["provision", "deprovision"]


def test_drift_is_reverted_before_it_reaches_the_broker(world):
    world.agent.start(*QUICK)
    world.wait_until_synced(world.repo.commit(instance("orders", parameters={"size": 1})))
    declared = world.instance("orders")["spec"]

    for edit in ({"clusterServicePlanExternalName": "medium"}, {"parameters": {"extra": True}}):
        edited = world.cluster.patch("ServiceInstance", "orders", {"spec": edit})
        assert edited["spec"] != declared
        eventually(lambda: world.instance("orders")["spec"] == declared)
        world.wait_until_ready("ServiceInstance", "orders")
    assert world.broker.operations() == ["provision"]


def test_a_source_that_is_broken_unreachable_or_empty_prunes_nothing(world):
    running = world.agent.start(*QUICK)
    good = world.repo.commit(instance("orders"), binding("orders"), instance("carts"))
    world.wait_until_synced(good)

    def stops_with(reason):
        eventually(lambda: world.source_condition()["reason"] == reason, describe=world.source)
        assert world.cluster.names("ServiceInstance") == ["carts", "orders"]
        assert sorted(world.broker.operations()) == ["bind", "provision", "provision"]

    world.repo.commit({"orders.yaml": "kind: [ServiceInstance\n"}, remove=["carts"])
    stops_with("InvalidDeclarations")
    assert "orders.yaml" in world.source_condition()["message"]

    away = world.repo.path.rename(world.repo.path.with_name("away"))
    stops_with("SourceUnreadable")
    away.rename(world.repo.path)

    world.repo.remove("orders", "orders-binding", "main-broker")
    stops_with("Held")
    running.terminate()
    world.agent.sync(*QUICK, expect=1)
    stops_with("Held")

    world.agent.sync(*QUICK, "--allow-empty")
    assert world.broker.instances == world.broker.bindings == {}
