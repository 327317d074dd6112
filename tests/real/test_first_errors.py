"""What a newcomer gets wrong first is answered with one line that says what to do."""

import os

import yaml

from agent.sandbox.processes import LOOPBACK, free_port
from tests.support.agent import QUICK
from tests.support.manifests import instance
from tests.support.waiting import eventually


def only_line(command):
    [line] = command.logs.splitlines()
    return line


def test_a_kubeconfig_that_is_missing_or_is_none(agent, tmp_path):
    file = tmp_path / "kubeconfig"
    line = only_line(agent.sync("--kubeconfig", file, expect=2))
    assert f"no kubeconfig at {file}" in line
    assert "KUBECONFIG" in line

    file.write_text("token: [hunter2\n")
    line = only_line(agent.cli("status", expect=2, env={"KUBECONFIG": str(file)}))
    assert "not a valid kubeconfig" in line
    assert "hunter2" not in line


def test_an_unknown_context(agent):
    line = only_line(agent.cli("status", "--context", "sandbx", expect=2))
    assert "no context `sandbx`" in line
    assert "did you mean `sandbox`?" in line


def test_of_several_kubeconfigs_the_first_names_the_context(agent, cluster, tmp_path):
    (empty := tmp_path / "empty").touch()
    (other := tmp_path / "other").write_text("current-context: production\n")
    files = os.pathsep.join(map(str, (empty, cluster.kubeconfig, other)))
    assert "Nothing yet" in only_line(agent.cli("status", expect=0, env={"KUBECONFIG": files}))


def test_an_unreachable_cluster(agent, cluster, tmp_path):
    config, nowhere = yaml.safe_load(cluster.kubeconfig.read_text()), f"{LOOPBACK}:{free_port()}"
    config["clusters"][0]["cluster"]["server"] = f"https://{nowhere}"
    (file := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))

    for command in (agent.sync, agent.diff):
        line = only_line(command("--kubeconfig", file, expect=2))
        assert f"Cannot reach the cluster at https://{nowhere}" in line


def test_missing_crds(private_cluster, agent):
    for crd in private_cluster.names("CustomResourceDefinition"):
        private_cluster.delete("CustomResourceDefinition", crd)
    eventually(lambda: not private_cluster.names("CustomResourceDefinition"))

    for command in (("sync", "--repo", agent.repo_url), ("diff",), ("status",)):
        assert "brokersync crds | kubectl apply" in only_line(agent.cli(*command, expect=2))


def test_an_unreachable_repository(agent):
    url = f"http://{LOOPBACK}:{free_port()}/services.git"
    for command in (agent.sync, agent.diff):
        assert url in only_line(command("--repo", url, expect=2))


def test_an_unreachable_broker(empty_world):
    url = f"http://{LOOPBACK}:{free_port()}"
    empty_world.repo.commit(empty_world.broker_declaration(url=url), instance("orders"))

    sync = empty_world.agent.sync(*QUICK, expect=2)
    [line] = sync.stderr.splitlines()  # However often it has tried.
    assert line.startswith("ClusterServiceBroker main: ")
    assert f"cannot reach {url}" in line
    assert "check the broker's spec.url" in line
    assert url in sync.stdout
