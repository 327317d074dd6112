"""Nobody can have the agent send a broker a Secret that they may not read themselves."""

import json

import pytest

from agent.model import kinds, names
from tests.support.manifests import broker_declaration
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"
URL = "https://broker.example"


class Author:
    """May do anything to brokers, and may read the Secret `mine` in the test's namespace."""

    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"author-{cluster.namespace}"
        plurals = [kind.plural for kind in kinds.BROKERS]
        self._grant("ClusterRole", apiGroups=[kinds.CATALOG_GROUP], resources=plurals, verbs=["*"])
        secret = {"resources": ["secrets"], "resourceNames": ["mine"]}
        self._grant("Role", apiGroups=[""], verbs=["get"], **secret)

    def _grant(self, kind, **rule):
        head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": self.name}}
        self.cluster.create(head | {"kind": kind, "rules": [rule]})
        grant = {
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": self.name},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": self.name}],
        }
        self.cluster.create(head | {"kind": f"{kind}Binding"} | grant)

    def tries(self, method, path, body):
        """The refusal, or "" if it would be stored."""
        media_type = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Impersonate-User": self.name, "Content-Type": f"application/{media_type}"}
        response = self.cluster.http.request(
            method, path, content=json.dumps(body), headers=headers, params={"dryRun": "All"}
        )
        return "" if response.is_success else response.json()["message"]

    def creates(self, broker):
        return self.tries("POST", self.cluster.path(broker["kind"]), broker)


def broker_with(cluster, namespaced, home=None, **secrets):
    where = {} if namespaced else {"namespace": home or cluster.namespace}
    auth = {way: {"secretRef": {"name": name} | where} for way, name in secrets.items()}
    return broker_declaration("a", URL, namespaced=namespaced, authInfo=auth or None)


@pytest.fixture
def author(cluster):
    """The API server learns of roles and policies a moment after they are stored."""
    author = Author(cluster)
    eventually(lambda: "may not get" in author.creates(broker_with(cluster, True, basic="theirs")))
    eventually(lambda: not author.creates(broker_with(cluster, True, basic="mine")))
    return author


@pytest.mark.parametrize("namespaced", [False, True])
def test_a_new_broker_names_only_a_secret_that_its_author_may_read(cluster, author, namespaced):
    def refusal(**secrets):
        return author.creates(broker_with(cluster, namespaced, **secrets))

    assert refusal() == refusal(basic="mine") == refusal(bearer="mine") == ""
    theirs = f"you may not get the Secret {cluster.namespace}/theirs"
    assert theirs in refusal(bearer="theirs")
    assert theirs in refusal(basic="theirs", bearer="mine")


def test_a_secret_of_the_same_name_elsewhere_is_not_the_authors(cluster, author):
    assert "default/mine" in author.creates(broker_with(cluster, False, "default", basic="mine"))


@pytest.mark.parametrize("namespaced", [False, True])
def test_anothers_broker_can_be_relisted_and_released_but_not_redirected(
    cluster, author, namespaced
):
    broker = broker_with(cluster, namespaced, basic="theirs", bearer="mine")
    broker["metadata"]["finalizers"] = [names.FINALIZER]
    cluster.create(broker)

    def refusal(**changes):
        return author.tries("PATCH", cluster.path(broker["kind"], "a"), changes)

    assert refusal(spec={"relistRequests": 1, "caBundle": "", "insecureSkipTLSVerify": False}) == ""
    assert refusal(metadata={"finalizers": None}) == ""
    assert refusal(spec={"authInfo": {"basic": None}}) == ""
    for spec in (
        {"url": "https://other.example"},
        {"caBundle": "YQ=="},
        {"insecureSkipTLSVerify": True},
        {"authInfo": {"basic": {"secretRef": {"name": "others"}}}},
    ):
        assert "you may not get the Secret" in refusal(spec=spec)
