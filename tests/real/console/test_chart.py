"""The chart's console, as a real API server takes it. test_access.py runs its container."""

import json

import pytest

from tests.support.chart import render

PROXY = [{"podSelector": {"matchLabels": {"app": "oauth2-proxy"}}}]
CONSOLE = {"enabled": True, "externalUrl": "https://brokersync.example.com", "ingressFrom": PROXY}
NETWORK = {
    "enabled": True,
    "dns": [{"ports": [{"port": 53}]}],
    "apiServer": [{"ports": [{"port": 6443}]}],
    "egress": [{"ports": [{"port": 443}]}],
}


def test_it_has_no_token_and_meets_only_the_proxy_and_the_api_server(cluster):
    objects = render(only="console.yaml", console=CONSOLE, networkPolicy=NETWORK)
    assert objects.keys() == {"ConfigMap", "Deployment", "Service", "NetworkPolicy"}
    template = objects["Deployment"]["spec"]["template"]
    assert template["spec"]["automountServiceAccountToken"] is False
    assert "serviceAccountName" not in template["spec"]
    labels = template["metadata"]["labels"]
    assert objects["Service"]["spec"]["selector"] == labels
    assert objects["NetworkPolicy"]["spec"] == {
        "podSelector": {"matchLabels": labels},
        "policyTypes": ["Ingress", "Egress"],
        "egress": NETWORK["dns"] + NETWORK["apiServer"],
        "ingress": [{"from": PROXY, "ports": [{"port": 8080}]}],
    }
    assert not render()["Service"]["spec"]["selector"].items() <= labels.items()

    restricted = {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}}
    cluster.patch("Namespace", cluster.namespace, restricted)
    for obj in objects.values():
        obj["metadata"]["namespace"] = cluster.namespace
    create = ("create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
    cluster.kubectl(*create, stdin="\n".join(map(json.dumps, objects.values())))


def test_it_is_off_by_default():
    assert "could not find template" in render(check=False, only="console.yaml")


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"externalUrl": ""}, "needs console.externalUrl"),
        ({"externalUrl": "https://example.com/console"}, "externalUrl"),
        ({"ingressFrom": []}, "the proxy could not reach the console"),
    ],
)
def test_a_console_that_nobody_could_reach_is_refused(values, words):
    assert words in render(check=False, console=CONSOLE | values, networkPolicy=NETWORK)
