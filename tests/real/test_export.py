"""`brokersync export`, on what the agent has made from kubectl's objects."""

from agent.model import names
from tests.support.agent import QUICK
from tests.support.manifests import binding, instance
from tests.support.waiting import eventually

TEXTS = {"backup": "no", "zip": "0123", "window": "22:22"}


def test_an_export_declares_the_cluster_as_it_is_and_overwrites_nothing(empty_world, tmp_path):
    world, folder = empty_world, tmp_path / "export"
    cluster, agent = world.cluster, world.agent
    running = agent.spawn("run", "--no-leader-elect", *QUICK)
    for obj in (world.broker_declaration(), instance("db", parameters=TEXTS), binding("db")):
        cluster.create(obj)
    first_id = world.wait_until_ready("ServiceBinding", "db")["spec"]["externalID"]
    cluster.patch("ServiceBinding", "db", {"spec": {"parameters": {"role": "read"}}})
    eventually(lambda: first_id not in world.broker.bindings)
    world.wait_until_ready("ServiceBinding", "db")
    running.terminate()

    assert "Exported 3 declarations" in agent.cli("export", folder, expect=0).stdout
    read = agent.cli("validate", folder, "-o", "json", expect=0).json
    declared = {each["kind"]: each for each in read["declarations"]}
    assert read["problems"] == []
    assert declared["ServiceInstance"]["spec"]["parameters"] == TEXTS
    held = {"ServiceInstance": world.broker.instances, "ServiceBinding": world.broker.bindings}
    for kind, resources in held.items():
        assert [declared[kind]["spec"]["externalID"]] == list(resources)
        assert declared[kind]["metadata"]["annotations"] == {names.ADOPT: "true"}
    diff = agent.cli("diff", folder, "-o", "json", expect=1).json
    assert [(each["action"], each["operations"]) for each in diff["changes"]] == [("adopt", [])] * 3
    assert diff["problems"] == []

    edited, removed = folder / world.namespace / "instance-db.yaml", folder / "broker-main.yaml"
    exported = edited.read_text()
    edited.write_text("# Mine\n")
    removed.unlink()
    assert f"would replace 1 file: {edited}" in agent.cli("export", folder, expect=2).stderr
    assert (edited.read_text(), removed.exists()) == ("# Mine\n", False)
    agent.cli("export", folder, "--overwrite", expect=0)
    assert (edited.read_text(), removed.exists()) == (exported, True)
