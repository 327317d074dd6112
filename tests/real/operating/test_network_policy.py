"""The chart's NetworkPolicy, as a real API server stores it. No network plugin enforces it here."""

import json
import re

import pytest
import yaml

from tests.support.chart import DEPLOY, render

MANUAL = (DEPLOY.parent / "docs/installing.md").read_text()
EXAMPLE = yaml.safe_load(re.search(r"```yaml\nnetworkPolicy:\n(.*?)```", MANUAL, re.DOTALL)[1])


def stored(cluster, objects):
    policy = objects["NetworkPolicy"]
    policy["metadata"]["namespace"] = cluster.namespace
    create = ("create", "--dry-run=server", "--validate=strict", "-o", "json", "-f", "-")
    return json.loads(cluster.kubectl(*create, stdin=json.dumps(policy)).stdout)["spec"]


def tcp(*ports):
    return [{"port": port, "protocol": "TCP"} for port in ports]


def test_the_manuals_example_opens_what_it_lists_and_dns(cluster):
    objects = render(networkPolicy=EXAMPLE, deployment={"port": 9090})
    pod = objects["Deployment"]["spec"]["template"]
    [api_server], [forge, brokers] = EXAMPLE["apiServer"], EXAMPLE["egress"]
    assert stored(cluster, objects) == {
        "podSelector": {"matchLabels": pod["metadata"]["labels"]},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": EXAMPLE["ingressFrom"], "ports": tcp(9090)}],
        "egress": [
            {"ports": [{"port": 53, "protocol": "UDP"}, *tcp(53)]},
            {"to": api_server["to"], "ports": tcp(6443)},
            {"to": forge["to"], "ports": tcp(443, 22)},
            brokers,
        ],
    }


def test_nobody_is_admitted_to_a_cronjob_or_without_being_listed(cluster):
    cronjob = render(networkPolicy=EXAMPLE, mode="cronjob")
    pod = cronjob["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]
    for objects in (cronjob, render(networkPolicy=EXAMPLE | {"ingressFrom": []})):
        policy = stored(cluster, objects)
        assert policy["podSelector"] == {"matchLabels": pod["metadata"]["labels"]}
        assert "Ingress" in policy["policyTypes"]
        assert "ingress" not in policy


def test_there_is_none_by_default():
    assert "NetworkPolicy" not in render()


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"apiServer": []}, "could not reach the cluster"),
        ({"egress": []}, "neither Git nor a broker"),
        ({"egress": [{"too": [{"podSelector": {}}]}]}, "'too' not allowed"),
        ({"egress": [{"to": []}]}, "egress/0/to"),
        ({"ingressFrom": [{"podSelector": {"app": "prometheus"}}]}, "'app' not allowed"),
    ],
)
def test_a_policy_that_would_cut_the_agent_off_or_open_too_much_is_refused(values, words):
    assert words in render(check=False, networkPolicy=EXAMPLE | values)
