"""A tenant's source, whose own namespace is `agent`. The neighbours live in `shop`."""

import pytest

from agent.model import names
from tests.simulation.service_policies.common import rule
from tests.support.manifests import binding, broker_declaration, instance

HOME = "agent"
NEIGHBOURS_ID = "6f0c2d9e-0000-4000-8000-000000000001"


@pytest.fixture
def tenant(sim):
    sim.configure(agent_namespace="platform", allowed_hosts=("git.test", "*.brokers.test"))
    sim.cluster.edit(sim.stored_source, spec={"repository": "https://git.test/team/services"})
    sim.repo.remove("main-broker")
    sim.cluster.create(broker_declaration("main", "http://broker.test"))
    sim.cluster.create(instance("theirs", namespace="shop", externalID=NEIGHBOURS_ID))
    sim.put_secret("theirs", {"password": "the neighbours' own"})
    sim.settle()
    sim.broker.calls.clear()
    return sim


def grant(sim, name, value):
    sim.cluster.edit(sim.cluster.get("Namespace", HOME), annotations={name: value})
    sim.settle()


def errors_after(sim, *declarations):
    sim.repo.commit(*declarations)
    sim.settle()
    problems = sim.stored_source["status"]["problems"]
    return " | ".join(each["message"] for each in problems if each["severity"] == "error")


def test_a_tenant_gets_services_in_its_own_namespace(tenant):
    mine = instance("mine", namespace=HOME), binding("mine", namespace=HOME)
    assert errors_after(tenant, *mine) == ""
    assert "password" in tenant.secret("mine", HOME)


def reading_their_secret():
    reference = {"secretRef": {"namespace": "shop", "name": "theirs"}}
    return binding("mine", namespace=HOME, secretTransforms=[{"addKeysFrom": reference}])


def own_broker(url, **spec):
    return broker_declaration("own", url, namespaced=True, namespace=HOME, **spec)


@pytest.mark.parametrize(
    ("declaration", "words"),
    [
        (instance("new", namespace="shop"), "namespace `shop`"),
        (instance("theirs", "medium", namespace="shop"), "namespace `shop`"),
        (binding("theirs", namespace="shop"), "namespace `shop`"),
        (broker_declaration("wide", "http://a.brokers.test"), "only the administrator"),
        (own_broker("http://elsewhere.test"), "not on the allow-list"),
        (own_broker("http://a.brokers.test.elsewhere.test"), "not on the allow-list"),
        (reading_their_secret(), "own namespace"),
        (instance("mine", namespace=HOME, externalID="any-id"), "may not name an ID"),
        (instance("mine", namespace=HOME, externalID=NEIGHBOURS_ID), "does not manage"),
        (
            instance("mine", namespace=HOME, annotations={names.MOVED_FROM: "shop/theirs"}),
            "does not manage",
        ),
    ],
)
def test_what_reaches_beyond_the_tenant_is_an_error_and_touches_nothing(tenant, declaration, words):
    before = {key: obj for key, obj in tenant.cluster.objects.items() if key.kind != "GitSource"}
    assert words in errors_after(tenant, declaration)
    assert {k: v for k, v in tenant.cluster.objects.items() if k.kind != "GitSource"} == before
    assert tenant.broker.calls == []


def test_a_tenants_broker_is_never_sent_a_secret_from_another_namespace(tenant):
    tenant.put_secret("login", {"token": "the neighbours' own"})
    auth = {"bearer": {"secretRef": {"namespace": "shop", "name": "login"}}}
    errors_after(tenant, own_broker("http://a.brokers.test", authInfo=auth))
    assert tenant.broker.calls == []

    assert errors_after(tenant, own_broker("http://a.brokers.test")) == ""
    assert [each.call.endpoint.authorization for each in tenant.broker.calls] == [b""]


@pytest.mark.parametrize(
    "claim",
    [
        {"externalID": NEIGHBOURS_ID},
        {"externalID": NEIGHBOURS_ID, "annotations": {names.ADOPT: "true"}},
        {"annotations": {names.MOVED_FROM: "shop/theirs"}},
        {},
    ],
)
def test_a_tenant_cannot_take_what_another_has_retained(tenant, claim):
    retain = {names.DELETION_POLICY: "retain"}
    tenant.cluster.delete(tenant.cluster.edit(tenant.instance("theirs"), annotations=retain))
    tenant.settle()
    [record] = tenant.cluster.list("RetainedInstance")

    errors_after(tenant, instance("theirs", namespace=HOME, **claim))
    assert tenant.cluster.list("RetainedInstance") == [record]
    assert not any(NEIGHBOURS_ID in each.call.path for each in tenant.broker.calls)
    assert all(
        obj["spec"]["externalID"] != NEIGHBOURS_ID for obj in tenant.cluster.list("ServiceInstance")
    )


def test_a_tenant_gets_its_own_retained_instance_back(tenant):
    mine = instance("mine", namespace=HOME, annotations={names.DELETION_POLICY: "retain"})
    errors_after(tenant, mine, instance("other", "medium", namespace=HOME))
    first_id = tenant.instance("mine", HOME)["spec"]["externalID"]
    tenant.repo.remove("mine")
    tenant.settle()
    assert tenant.instance("mine", HOME) is None

    assert errors_after(tenant, mine) == ""
    assert tenant.instance("mine", HOME)["spec"]["externalID"] == first_id


def test_a_plan_that_is_not_granted_is_refused_also_as_a_change(tenant):
    grant(tenant, names.GRANT_PLANS, "db/small")
    assert "`db/medium`" in errors_after(tenant, instance("mine", "medium", namespace=HOME))
    assert errors_after(tenant, instance("mine", "small", namespace=HOME)) == ""
    assert "`db/medium`" in errors_after(tenant, instance("mine", "medium", namespace=HOME))
    assert tenant.broker.operations() == ["provision"]

    grant(tenant, names.GRANT_PLANS, "db/*")
    assert tenant.broker.operations() == ["provision", "update"]


def test_what_is_not_granted_takes_no_room_under_a_policys_limit(tenant):
    grant(tenant, names.GRANT_PLANS, "db/small")
    rule(tenant, limits={"instances": 1})
    both = instance("big", "medium", namespace=HOME), instance("mine", namespace=HOME)
    errors_after(tenant, *both)
    assert tenant.instance("mine", HOME) and tenant.broker.operations() == ["provision"]


def test_a_plan_that_appears_later_is_checked_like_any_other(tenant):
    grant(tenant, names.GRANT_PLANS, "db/small")
    errors_after(tenant, instance("mine", "huge", namespace=HOME))
    tenant.broker.plan("medium")["name"] = "huge"
    broker = tenant.cluster.get("ClusterServiceBroker", "main")
    tenant.cluster.edit(broker, spec={"relistRequests": 1})
    tenant.settle()
    assert "`db/huge`" in errors_after(tenant)
    assert tenant.broker.operations() == []


@pytest.mark.parametrize(
    ("name", "value", "declaration"),
    [
        (names.GRANT_NAMESPACES, "qa, oth*", instance("mine", namespace="other")),
        (names.GRANT_IDS, "true", instance("mine", namespace=HOME, externalID="legacy-7")),
    ],
)
def test_a_grant_takes_effect_without_another_push(tenant, name, value, declaration):
    assert "may not" in errors_after(tenant, declaration)
    grant(tenant, name, value)
    assert tenant.broker.operations() == ["provision"]


@pytest.mark.parametrize(
    ("repository", "words"),
    [
        ("/srv/services", "only the administrator"),
        ("../services", "only the administrator"),
        ("file:///srv/services", "only the administrator"),
        ("https://elsewhere.test/team/services", "not on the allow-list"),
        ("https://git.test@elsewhere.test/team/services", "not on the allow-list"),
        ("git@elsewhere.test:team/services", "not on the allow-list"),
    ],
)
def test_a_repository_that_is_not_allowed_is_never_fetched(tenant, repository, words):
    tenant.repo.fetch = lambda *_: pytest.fail("It was fetched.")
    tenant.cluster.edit(tenant.stored_source, spec={"repository": repository})
    tenant.settle()
    assert words in tenant.health(tenant.stored_source).message
