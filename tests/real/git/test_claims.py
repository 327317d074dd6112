from contextlib import closing
from dataclasses import replace

from agent.core.cluster.store import Store
from agent.core.diff.inventory import inventory_of
from agent.loops.source.checkout import Checkout
from agent.model.commits import GitAccess
from agent.model.objects import Key, key_of
from agent.model.sources import Source
from tests.support.manifests import instance


def test_a_move_is_seen_to_a_source_that_spells_the_repository_in_another_case(origin, cache):
    orders = instance("orders", namespace="default")
    baseline = {"revision": origin.commit({"old/orders.yaml": orders, "old/README.md": ""})}
    origin.move("old/orders.yaml", "new/orders.yaml")
    old = Source(Key("GitSource", "agent", "old"), "https://git.test/acme/services", path="old")
    new = Source(Key("GitSource", "agent", "new"), "https://git.test/Acme/Services", path="new")

    with closing(Checkout(old, origin.url, cache)) as checkout:
        checkout.refresh(GitAccess())
        found = replace(inventory_of(old.key, checkout.declarations, Store()), undeclared=[orders])
        assert checkout.revision(found, baseline, [new]).claimed == {key_of(orders): [new.key]}
