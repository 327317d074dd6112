"""How commands name an object."""

import pytest

from agent.cli.targets import find_all, find_one
from agent.kube.annotating import annotate
from agent.model import kinds
from agent.model.errors import PermanentError, StaleError
from agent.model.objects import annotations_of, key_of, version_of, with_metadata

AMONG = (kinds.INSTANCE, kinds.BINDING, *kinds.BROKERS, kinds.RETAINED)


def stored(kind, path, **spec):
    namespace, _, name = path.rpartition("/")
    metadata = {"namespace": namespace, "name": name, "uid": path, "resourceVersion": "1"}
    return {"kind": kind, "metadata": metadata, "spec": spec}


class Objects(dict):
    async def get(self, key):
        return super().get(key)

    async def list(self, kind):
        return [obj for key, obj in self.items() if key.kind == kind.name], "1"

    async def write(self, obj):
        if version_of(obj) != version_of(self[key_of(obj)]):
            raise StaleError
        self[key_of(obj)] = obj
        return obj


@pytest.fixture
def api():
    objects = [
        stored("ServiceInstance", "shop/orders"),
        stored("ServiceBinding", "shop/orders"),
        stored("ServiceInstance", "broker/cache"),
        stored("ClusterServiceBroker", "main"),
        stored("RetainedInstance", "shop.old-1a2b", origin={"namespace": "shop", "name": "old"}),
    ]
    return Objects({key_of(obj): obj for obj in objects})


@pytest.mark.parametrize(
    ("target", "meant"),
    [
        ("orders", ["ServiceInstance shop/orders", "ServiceBinding shop/orders"]),
        ("shop/orders", ["ServiceInstance shop/orders", "ServiceBinding shop/orders"]),
        ("binding/orders", ["ServiceBinding shop/orders"]),
        ("ServiceInstance/shop/orders", ["ServiceInstance shop/orders"]),
        ("servicebinding.servicecatalog.k8s.io/orders", ["ServiceBinding shop/orders"]),
        ("main", ["ClusterServiceBroker main"]),
        ("broker/main", ["ClusterServiceBroker main"]),
        ("broker/cache", ["ServiceInstance broker/cache"]),
        ("shop.old-1a2b", ["RetainedInstance shop.old-1a2b"]),
        ("shop/old", ["RetainedInstance shop.old-1a2b"]),
    ],
)
async def test_a_name_may_state_its_kind_and_its_namespace(api, target, meant):
    assert [str(key_of(obj)) for obj in await find_all(api, target, AMONG, "shop")] == meant


@pytest.mark.parametrize("target", ["", "cache", "shop/", "shop/main", "a/b/c/d", "../orders"])
async def test_a_name_of_nothing_is_an_error(api, target):
    with pytest.raises(PermanentError, match="names no ServiceInstance, ServiceBinding"):
        await find_all(api, target, AMONG, "shop")


async def test_an_ambiguous_name_is_answered_with_the_exact_ones(api):
    with pytest.raises(PermanentError, match="serviceinstance/shop/orders or servicebinding/shop"):
        await find_one(api, "orders", AMONG, "shop")


async def test_an_annotation_survives_a_conflict_but_never_lands_on_a_namesake(api):
    seen = await find_one(api, "main", AMONG, "shop")
    api[key_of(seen)] = with_metadata(seen, resourceVersion="2", annotations={"theirs": "1"})
    assert annotations_of(await annotate(api, seen, {"ours": "2"})) == {"theirs": "1", "ours": "2"}

    api[key_of(seen)] = with_metadata(seen, resourceVersion="3", uid="another")
    with pytest.raises(PermanentError, match="was deleted meanwhile"):
        await annotate(api, seen, {"ours": "2"})
