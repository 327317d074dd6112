"""examples/platform, with the agent and three teams each under the chart's own roles."""

import csv
from contextlib import closing

import pytest
import yaml

from agent.model import kinds, names
from tests.real.operating.test_installing import DEPLOY, HOME, helm
from tests.support.agent import QUICK, Agent
from tests.support.broker import plan
from tests.support.examples import example
from tests.support.manifests import instance
from tests.support.reports import check_against_schema
from tests.support.served import LISTEN, Served
from tests.support.waiting import PATIENCE, eventually
from tests.support.world import World

TEAMS = {"shop": "orders", "search": "suggestions", "billing": "invoices"}


class Platform(World):
    def kubeconfig_of(self, team):
        config = yaml.safe_load(self.cluster.kubeconfig.read_text())
        config["users"][0]["user"] |= {"as": f"dev@{team}.test", "as-groups": [team]}
        config["contexts"][0]["context"]["namespace"] = team
        (file := self.agent.folder / f"{team}.kubeconfig").write_text(yaml.safe_dump(config))
        return file

    def run_as(self, team, *commands):
        """All at once, with no flag but those given. None may name what is another team's."""
        env = {"KUBECONFIG": str(self.kubeconfig_of(team)), "BROKERSYNC_AGENT_NAMESPACE": ""}
        env["BROKERSYNC_AGENT_TIMEOUT"] = f"{PATIENCE:.0f}s"
        started = [self.agent.spawn(*command, env=env) for command in commands]
        for command in started:
            command.wait()
            foreign = (word for pair in TEAMS.items() if pair[0] != team for word in pair)
            assert [word for word in foreign if word in command.logs] == [], command
        return started


@pytest.fixture
def platform(private_cluster, new_broker, repo, tmp_path):
    cluster, files, broker = private_cluster, example("platform"), new_broker(name="valkey")
    broker.service()["allow_context_updates"] = True
    broker.service()["plans"].append(plan("large", "valkey"))
    for name, usd in (("small", 5), ("large", 40)):
        costs = [{"amount": {"usd": usd}, "unit": "MONTHLY"}]
        broker.plan(name).update(free=False, metadata={"costs": costs})
    cluster.put_secret("example-broker", broker.credentials, cluster.ensure_namespace(HOME))
    declared = files["platform/broker.yaml"].replace("https://broker.example.com", broker.url)
    repo.commit(files | {"platform/broker.yaml": declared})

    values = yaml.safe_load(files["values.yaml"])
    values["rbac"]["catalogGroups"].remove("search")  # Which leaves it the chart's default.
    chart = helm("template", "brokersync", DEPLOY / "chart", "--kube-version=1.34.0", values=values)
    for obj in filter(None, yaml.safe_load_all(chart.stdout)):
        if "Role" in obj["kind"]:
            cluster.apply(obj)
    place = {"kubeconfig": cluster.kubeconfig, "namespace": HOME, "repo_url": repo.url}
    with closing(Agent(tmp_path / "agent", **place)) as agent:
        platform = Platform(cluster, "shop", broker, repo, agent)
        flags = (*QUICK, *LISTEN, "--also-kind", values["source"]["alsoKind"])
        account = {"KUBECONFIG": str(cluster.kubeconfig_for("brokersync", HOME))}
        platform.served = Served(agent.start(*flags, "--max-deprovisions=0", env=account))
        platform.wait_until_synced(repo.head)
        yield platform


def test_each_team_works_in_its_own_namespace_and_sees_no_other(platform):
    cluster, repo, agent = platform.cluster, platform.repo, platform.agent
    repo.write({"more.yaml": instance("more", "medium", service="valkey", namespace="billing")})
    cost, diff, offers = platform.run_as(
        "billing", ("cost", "-o", "csv"), ("diff", repo.path), ("marketplace",)
    )
    assert offers.stdout.startswith("Cluster sandbox") and "large" in offers.stdout
    (repo.path / "more.yaml").unlink()
    [row] = csv.DictReader(cost.stdout.splitlines())
    assert (row["live"], row["retained"], row["budget"]) == ("40.00", "0.00", "100.00")
    assert (diff.code, diff.stdout.splitlines()[0]) == (2, "1 error must be fixed.")
    assert "ServicePolicy `teams` does not allow" in diff.stdout
    assert "warning" not in diff.stdout
    assert platform.served.metric("monthly_cost", namespace="billing", standing="live") == 40

    before = cluster.secret("orders", "shop")["password"]
    rotated, foreign, history = platform.run_as(
        "shop", ("rotate", "orders"), ("retry", "default/nothing"), ("history", "shop/orders")
    )
    assert (rotated.code, foreign.code, history.code) == (0, 2, 0)
    assert "It has accepted" in rotated.stdout
    assert "forbidden" in foreign.stderr
    assert "instance shop/orders" in history.stdout
    assert "you may not read that source" in history.stdout
    eventually(lambda: cluster.secret("orders", "shop")["password"] != before)
    notes = platform.binding("orders", "shop")["metadata"]["annotations"][names.REQUESTED_BY]
    assert "dev@shop.test" in notes
    assert cluster.list("ServiceRequest") == []
    _check_the_limits_of_the_role(platform)

    repo.git("rm", "teams/search/suggestions.yaml", "teams/shop/orders.yaml")
    diff, cost, alone = platform.run_as(
        "search", ("diff", repo.path, "-o", "json"), ("cost",), ("cost", "--agent-timeout=0")
    )
    [offers] = platform.run_as("search", ("marketplace",))
    assert offers.code == 2 and "brokersync-catalog" in offers.stderr
    assert "search 1 of 5 USD 5.00 0.00 0.00 5.00 100.00" in " ".join(cost.stdout.split())
    for words in ("No price is known for search/", "any ClusterServicePlan", "any ServicePolicy"):
        assert words in alone.stdout
    check_against_schema(report := diff.json)
    assert report["summary"] == "This may deprovision search/suggestions and revoke 1 credential."
    assert (report["source"], report["holds"]) == (f"{HOME}/default", [])
    assert not any(change["certain"] for change in report["changes"])

    repo.commit()
    eventually(lambda: platform.source_condition()["reason"] == "Held")
    administrators = agent.spawn("status", "-n", "shop")
    lost = agent.spawn("diff", repo.path, "--agent-namespace", "default")
    status, explained, approved = platform.run_as(
        "shop", ("status",), ("status", "instance/orders"), ("approve", "--yes")
    )
    assert "would delete ServiceInstance shop/orders" in status.stdout
    assert "every namespace but shop" in status.stdout
    for words in ("the approval of a hold (mass-deletion)", " ago)", "ask the administrator"):
        assert words in explained.stdout
    assert approved.code == 2
    assert (administrators.wait(), lost.wait()) == (0, 2)
    assert "would delete ServiceInstance shop/orders" in administrators.stdout
    assert "search" not in administrators.stdout
    assert f"pass --agent-namespace {HOME}" in lost.stdout
    assert "remove it there" not in lost.stdout
    assert len(platform.broker.instances) == 3


def _check_the_limits_of_the_role(platform):
    def refusal(*args, stdin=None):
        kubeconfig = platform.kubeconfig_of("shop")
        return platform.cluster.kubectl(
            *args, stdin=stdin, kubeconfig=kubeconfig, check=False
        ).stderr

    def request(namespace="shop", **spec):
        target = {"kind": "ServiceBinding", "name": "orders", "uid": "earlier"}
        metadata = {"name": "mine", "namespace": namespace}
        head = {"apiVersion": kinds.OWN_API, "kind": "ServiceRequest", "metadata": metadata}
        body = head | {"spec": {"action": "rotate", "target": target} | spec}
        return refusal("create", "--validate=false", "-f", "-", stdin=yaml.safe_dump(body))

    assert "Forbidden" in refusal("get", "secret", "orders")
    assert "Forbidden" in refusal("annotate", "servicebinding", "orders", "a=b")
    assert "Forbidden" in request("billing")
    assert "Unsupported value" in request(action="deprovision")
    assert "that one takes none" in request(action="describe")
    assert "your own user name" in request(requestedBy="someone@else.test")
    assert request() == ""
    answer = eventually(lambda: platform.cluster.get("ServiceRequest", "mine", "shop")["status"])
    assert answer["outcome"] == "Refused"
