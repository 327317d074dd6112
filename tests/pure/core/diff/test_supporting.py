"""What the planner makes of resources of other kinds, and what it keeps for whom."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from agent.core.cluster.store import Store
from agent.core.diff import planner
from agent.core.diff.desired import desired
from agent.core.diff.given import DiffInput
from agent.core.diff.inventory import inventory_of
from agent.core.diff.supporting.comparison import is_in_place
from agent.core.diff.supporting.documents import documents_in
from agent.core.diff.supporting.inventory import Live, SupportingInventory
from agent.core.policy.trust import trust_in
from agent.core.source.status import baseline_of
from agent.loops.reading import Reader
from agent.model import kinds, names
from agent.model.kinds import Kind
from agent.model.marks import deprovision_mark
from agent.model.objects import Key, with_metadata
from agent.model.settings import Settings
from agent.model.sources import Revision, Source
from agent.model.supporting import Apply, Disown, Prune, Served, full_key, is_named
from agent.report.diff.html_page import html_page
from agent.report.diff.json_report import json_report
from agent.report.diff.review import review_of
from tests.support.manifests import binding, broker_declaration, instance
from tests.support.supporting import (
    RBAC,
    config_map,
    crd,
    parameters_from,
    resource,
    role,
    role_binding,
    secret,
)
from tests.support.trees import tree

SERVED = (
    *(kinds.NAMESPACE, kinds.CRD, kinds.SECRET, kinds.CONFIG_MAP, kinds.POLICY),
    Kind(f"{RBAC}/v1", "Role", "roles", True),
    Kind(f"{RBAC}/v1", "RoleBinding", "rolebindings", True),
    Kind("bitnami.com/v1", "SealedSecret", "sealedsecrets", True),
    Kind("external-secrets.io/v1", "ExternalSecret", "externalsecrets", True),
    Kind("services.cloud.sap.com/v1", "ServiceInstance", "serviceinstances", True),
)
ALL = (*(kind.name for kind in SERVED), "Widget")
STAYS = config_map("stays")


class Cluster:
    """Plans, and stores what a plan applies. The default namespace is `shop`."""

    def __init__(self, home="agent", granted=""):
        self.source = Source(Key("GitSource", home, "s"), default_namespace="shop", also_kinds=ALL)
        shop = resource("Namespace", "shop", annotations={names.GRANT_KINDS: granted})
        self.view, self.live = Store([shop]), {}

    def plan(self, *documents, text="", rewritten=False):
        files = {"all.yaml": yaml.safe_dump_all(documents), "more.yaml": text}
        reading, settings = (
            Reader("shop", self.source.also_kinds).read(tree(files)),
            Settings("agent"),
        )
        trust = trust_in(self.source.key, self.view, settings)
        served = Served({(kind.api_version, kind.name): kind for kind in SERVED})
        supporting = SupportingInventory(
            trust, documents_in(reading, self.source, trust, served), self.live
        )
        stored = resource(
            "GitSource", "s", status={"baseline": baseline_of(self.source, "", reading)}
        )
        revision = Revision(reading, "c0ffee", rewritten=rewritten, lacks_history=True)
        found = inventory_of(self.source.key, reading, self.view).with_supporting(supporting)
        now = datetime.now(UTC)
        return planner.make_change_set(
            DiffInput(self.source, stored, revision, self.view, now, found, supporting, settings)
        )

    def sync(self, *documents):
        for write in writes(self.plan(*documents), Apply):
            self.live[full_key(write.obj)] = Live(write.kind, with_metadata(write.obj, uid="u"))
        return self


def writes(plan, type_):
    return [each for change in plan.changes for each in change.writes if isinstance(each, type_)]


def written(plan, type_):
    return [each.obj["metadata"]["name"] for each in writes(plan, type_)]


def said(plan):
    return " | ".join(problem.message for problem in plan.problems)


def test_each_resource_comes_before_what_needs_it():
    plan = Cluster().plan(
        broker_declaration("own", "https://broker.test", namespaced=True, namespace="new"),
        resource("Widget", "one", "new", "example.com/v1"),
        secret("login", "new"),
        crd("Widget"),
        resource("Namespace", "new"),
    )
    assert said(plan) == ""
    assert [each.key.name for each in plan.changes] == [
        *("new", "widgets.example.com", "login", "one", "own")
    ]
    assert (plan.changes[3].writes, plan.changes[3].waits_for) == ((), "its CRD to be served")


def test_only_named_kinds_lose_their_warning():
    plan = Cluster().plan(STAYS, resource("Service", "web"))
    assert (written(plan, Apply), said(plan)) == (["stays"], "Service web (v1) is skipped")


def test_a_neighbours_kind_is_never_taken_for_ours():
    theirs = resource("ServiceInstance", "db", None, "services.cloud.sap.com/v1", spec=["odd"])
    cluster = Cluster()
    assert "spec" in json.dumps(json_report(review_of(cluster.plan(theirs))))
    assert written(cluster.sync(theirs).plan(STAYS), Prune) == ["db"]
    assert not is_named(f"ServiceInstance.{kinds.CATALOG_GROUP}", ALL)


def test_no_value_of_a_secret_reaches_a_report_or_a_digest():
    cluster = Cluster().sync(secret("login", user="same-value", password="first-value"))
    plan = cluster.plan(secret("login", user="same-value", password="second-value"))
    [before], [after] = cluster.live.values(), writes(plan, Apply)
    assert before.obj["metadata"]["annotations"] == after.obj["metadata"]["annotations"]
    review = review_of(plan)
    assert [field.path for field in review.entries[0].fields] == ["data.password"]
    shown = json.dumps(json_report(review)) + html_page(review) + repr(plan)
    values = ("-value", *before.obj["data"].values(), *after.obj["data"].values())
    assert not any(value in shown for value in values)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (resource("Secret", "a", data={"key": "hunter2!"}), "not base64"),
        (resource("Secret", "a", stringdata={"key": "hunter2"}), "unknown field `stringdata`"),
        (secret("a", key=["hunter2"]), "must be text"),
        ({"apiVersion": "v1", "kind": "Secret", "name": "a"}, "needs `apiVersion`, `kind` and"),
        ({"apiVersion": "v1", "metadata": {"name": "a"}}, "needs `apiVersion`, `kind` and"),
        (resource("Secret", "a", api_version="v11"), "no Secret in v11"),
        (resource("Secrte", "a"), "is skipped"),
        ({"kind": "List", "items": [secret("a"), secret("a", "shop")]}, "declared twice"),
    ],
)
def test_a_mistake_is_reported_and_prunes_nothing(document, words):
    plan = Cluster().sync(secret("a"), STAYS).plan(document, STAYS)
    assert words in said(plan)
    assert "hunter2" not in said(plan)
    assert plan.changes == ()


@pytest.mark.parametrize(
    ("kind", "field", "words"),
    [("ConfigMap", "data", "`0755`"), ("Secret", "stringData", "must be text")],
)
def test_a_value_that_yaml_versions_read_differently_freezes_its_object(kind, field, words):
    text = f"{{apiVersion: v1, kind: {kind}, metadata: {{name: a}}, {field}: {{key: 0755}}}}"
    plan = Cluster().sync(resource(kind, "a"), STAYS).plan(STAYS, text=text)
    assert words in said(plan)
    assert ("0755" in said(plan)) == (kind != "Secret")
    assert plan.changes == ()


def test_a_synced_namespace_is_not_taken_for_an_undeclared_object_of_ours():
    cluster = Cluster().sync(resource("Namespace", "new"))
    [live] = cluster.live.values()
    cluster.view.put(live.obj)
    plan = cluster.plan(resource("Namespace", "new"))
    assert (plan.changes, plan.holds) == ((), ())


def test_an_unreadable_empty_or_changed_source_prunes_nothing():
    cluster = Cluster().sync(config_map("a"), STAYS)
    assert written(cluster.plan(STAYS), Prune) == ["a"]
    assert cluster.plan(STAYS, text="a: [").changes == ()
    held = {"empty-source": cluster.plan(), "changed-source": cluster.plan(STAYS, rewritten=True)}
    for reason, plan in held.items():
        assert ([hold.reason for hold in plan.holds], written(plan, Prune)) == ([reason], [])


def test_namespaces_crds_and_what_is_marked_to_stay_are_let_go_but_never_pruned():
    marked = resource("ConfigMap", "a", annotations={names.DELETION_POLICY: "retain"})
    plan = Cluster().sync(resource("Namespace", "new"), crd("Widget"), marked).plan(STAYS)
    assert written(plan, Prune) == []
    assert written(plan, Disown) == ["a", "widgets.example.com", "new"]


def test_a_copy_is_not_pruned_and_what_another_source_manages_is_not_taken():
    cluster = Cluster().sync(STAYS)
    [(key, original)] = cluster.live.items()
    copy = original._replace(obj=with_metadata(original.obj, name="copy"))
    cluster.live[key._replace(name="copy")] = copy
    assert cluster.plan(STAYS).changes == ()

    cluster.view.put(resource("GitSource", "s", "agent"))
    cluster.source = replace(cluster.source, key=Key("GitSource", "agent", "other"))
    plan = cluster.plan(STAYS)
    assert (said(plan), plan.claims) == ("it is managed by GitSource agent/s", (key,))


LOGIN = {"basic": {"secretRef": {"namespace": "shop", "name": "a"}}}
ADD_KEYS = [{"addKeysFrom": {"secretRef": {"name": "a"}}}]


@pytest.mark.parametrize(
    ("provider", "user"),
    [
        (secret("a"), broker_declaration("main", "https://broker.test", authInfo=LOGIN)),
        (secret("a"), binding("app", namespace="shop", secretTransforms=ADD_KEYS)),
        (secret("a"), resource("GitSource", "s", "shop", spec={"secretRef": {"name": "a"}})),
        (
            resource("SealedSecret", "a", None, "bitnami.com/v1"),
            instance("db", namespace="shop", parametersFrom=parameters_from("a")),
        ),
        (
            resource(
                "ExternalSecret",
                "b",
                None,
                "external-secrets.io/v1",
                spec={"target": {"name": "a"}},
            ),
            binding("app", namespace="shop", parametersFrom=parameters_from("a")),
        ),
    ],
)
def test_a_secret_outlives_what_needs_it(provider, user):
    cluster = Cluster().sync(provider, STAYS)
    assert len(written(cluster.plan(STAYS), Prune)) == 1
    cluster.view.put(user)
    plan = cluster.plan(STAYS)
    assert plan.changes == ()
    assert f"is kept for {user['kind']}" in said(plan)


def test_a_secret_stays_with_a_held_or_a_protected_instance():
    cluster = Cluster().sync(secret("a"), STAYS)
    cluster.source = replace(cluster.source, max_deprovisions=0)

    def removing(policy):
        db = instance("db", annotations={names.DELETION_POLICY: policy}, externalID="an-id")
        db["spec"]["parametersFrom"] = parameters_from("a")
        owned = {names.OWNER: "agent/s:ServiceInstance/shop/db"} | db["metadata"]["annotations"]
        labels = next(iter(cluster.live.values())).obj["metadata"]["labels"]
        db = with_metadata(db, namespace="shop", labels=labels, annotations=owned, uid="1")
        cluster.view.put(db | {"status": {"journal": {"operation": "unreadable"}}})
        return cluster.plan(STAYS)

    plan = removing("delete")
    [hold] = plan.holds
    assert [(each.key.name, each.hold) for each in plan.changes] == [
        ("db", hold.id),
        ("a", hold.id),
    ]
    assert written(plan, Prune) == []
    assert "Secret shop/a is kept for ServiceInstance shop/db" in said(removing("protect"))


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (resource("SealedSecret", "a", None, "bitnami.com/v1"), "may not declare a SealedSecret"),
        (config_map("a", "elsewhere"), "namespace `elsewhere`"),
        (resource("Namespace", "shop", "shop"), "only the administrator"),
        (resource("Secret", "a", type="kubernetes.io/service-account-token"), "a token"),
        (role("a", "namespaces"), "may only get"),
        (role("a", "*"), "may only get"),
        (role("a", "secrets", verbs=["create"]), "may only get"),
        (role("a", "serviceinstances", group=kinds.CATALOG_GROUP), "may only get"),
        (role_binding("a", "brokersync", "ClusterRole"), "Role of the same source"),
        (role_binding("a", "someone-elses"), "Role of the same source"),
    ],
)
def test_a_tenant_gains_none_of_the_agents_rights(document, words):
    plan = Cluster("shop", "ConfigMap,Secret,Namespace,Role,RoleBinding").plan(document)
    assert words in said(plan)
    assert plan.changes == ()


@pytest.mark.parametrize("document", [resource("Namespace", "new"), crd("Widget")])
def test_a_tenant_is_not_sent_to_ask_for_a_grant_that_would_not_help(document):
    [problem] = Cluster("shop").plan(document).problems
    assert "only the administrator" in problem.message
    assert names.GRANT_KINDS not in problem.suggestion


@pytest.mark.parametrize(
    ("document", "advice"),
    [(resource("Namespace", "new"), "only the administrator"), (STAYS, "to spec.alsoKinds")],
)
def test_a_tenant_is_not_told_to_pass_a_flag_for_what_is_skipped(document, advice):
    cluster = Cluster("shop")
    cluster.source = replace(cluster.source, also_kinds=())
    [problem] = cluster.plan(document).problems
    assert "is skipped" in problem.message and advice in problem.suggestion


def test_a_tenant_is_not_told_to_declare_a_missing_namespace():
    cluster = Cluster("new")
    grants = {names.GRANT_KINDS: "ConfigMap", names.GRANT_NAMESPACES: "*"}
    cluster.view.put(resource("Namespace", "new", annotations=grants))
    [problem] = cluster.plan(config_map("a", "missing")).problems
    assert problem.suggestion == "ask the administrator to create it"


def test_a_tenant_binds_a_role_only_once_it_is_as_declared():
    documents = role("reader", "secrets"), role_binding("app", "reader")
    assert written(Cluster("shop").plan(*documents), Apply) == []
    cluster = Cluster("shop", "Secret,Role,RoleBinding")
    assert written(cluster.plan(*documents), Apply) == ["reader"]
    assert written(cluster.sync(*documents).plan(*documents), Apply) == ["app"]


def test_what_the_server_respells_or_others_add_is_no_drift_but_an_edit_is():
    def live(cpu, ours):
        fields = {"f:spec": {"f:items": {'k:{"name":"a"}': {".": {}, "f:name": {}, **ours}}}}
        managed = [{"manager": "brokersync", "operation": "Apply", "fieldsV1": fields}]
        items = [{"name": "added"}, {"name": "a", "cpu": cpu, "defaulted": True}]
        return with_metadata(body | {"spec": {"items": items}}, managedFields=managed)

    body = resource("Widget", "a", spec={"items": [{"name": "a", "cpu": "2000m"}]})
    assert is_in_place(body, live("2", {"f:cpu": {}}))
    assert not is_in_place(body, live("3", {}))


def test_a_tenant_cannot_set_the_context_of_its_namespace():
    context = {names.CONTEXT: '{"space_guid": "theirs"}'}
    plan = Cluster("shop", granted="Namespace").plan(
        resource("Namespace", "shop", annotations=context)
    )
    assert (plan.changes, said(plan)) == (
        (),
        "only the administrator's sources may declare a Namespace",
    )


def test_nothing_is_created_in_a_namespace_whose_declared_context_is_bad():
    shop = resource("Namespace", "shop", annotations={names.CONTEXT: "space_guid: 8a2c"})
    plan = Cluster().plan(
        shop, broker_declaration("main", "https://broker.test"), instance("orders")
    )
    assert [each.key.name for each in plan.changes] == ["main"]
    assert "not created while the namespace `shop` has a bad context" in said(plan)


def policy(**spec):
    return resource("ServicePolicy", "rules", api_version=kinds.OWN_API, spec=spec)


@pytest.mark.parametrize("named", [(), ("ServicePolicy", "ServicePolicy.brokersync.dev")])
def test_only_the_administrators_source_writes_a_policy(named):
    administrator, tenant = Cluster(), Cluster("shop", granted=",".join(named))
    for cluster in (administrator, tenant):
        cluster.source = replace(cluster.source, also_kinds=named)
    assert written(administrator.plan(policy()), Apply) == ["rules"]
    assert tenant.plan(policy()).changes == ()
    assert "only the administrator's sources may declare" in said(tenant.plan(policy()))


def test_nothing_is_pruned_beside_a_policy_that_cannot_be_understood():
    plan = Cluster().sync(STAYS, config_map("goes")).plan(STAYS, policy(deletion={"grace": "x"}))
    assert not plan.complete and plan.changes == ()


def with_a_removed_instance(rules):
    cluster = Cluster().sync(STAYS, rules)
    [orders] = Reader("shop").read(tree({"a.yaml": json.dumps(instance("orders"))})).valid.values()
    live = desired(orders, None, cluster.source.key, cluster.view, None)
    cluster.view.put(with_metadata(live, uid="u", creationTimestamp="2020-01-01T00:00:00Z"))
    cluster.view.put(rules)
    return cluster


@pytest.mark.parametrize(
    "spec",
    [
        {"deletion": {"grace": "7d"}},
        {"windows": [{"effect": "forbid", "schedule": "@daily", "duration": "7d"}]},
    ],
)
def test_a_policy_that_goes_with_an_instance_first_gives_it_a_deadline(spec):
    orders, rules = with_a_removed_instance(policy(**spec)).plan(STAYS).changes
    [marking] = orders.writes
    assert deprovision_mark(marking.obj).period > timedelta(hours=167) and rules.writes == ()


@pytest.mark.parametrize("after", [[], [policy(deletion={"policy": "delete"})]])
def test_a_policy_is_not_loosened_along_with_the_removal_that_it_forbids(after):
    cluster = with_a_removed_instance(policy(deletion={"policy": "protect"}))
    plan = cluster.plan(STAYS, *after)
    assert "is not removed: ServicePolicy `rules`" in said(plan)
    [change] = plan.changes
    assert change.writes == () and "which it still binds" in change.waits_for
