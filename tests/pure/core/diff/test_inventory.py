"""A tracker that has seen earlier states finds what a look at every object finds."""

import random

import pytest

from agent.core.cluster.ownership import is_owned_by
from agent.core.cluster.store import Store
from agent.core.diff.checks import clashes
from agent.core.diff.desired import desired, differs
from agent.core.diff.inventory import InventoryTracker
from agent.model import names
from agent.model.declarations import Declaration, Declarations
from agent.model.objects import Key, key_of, with_annotations, with_metadata
from tests.support.manifests import binding, instance

SOURCE, OTHER = (Key("GitSource", "agent", name) for name in ("ours", "other"))
DRIFTS = (
    lambda obj: with_metadata(obj, labels={}),
    lambda obj: with_metadata(obj, deletionTimestamp="2030-01-01T00:00:00Z"),
    lambda obj: with_annotations(obj, {names.OWNER: None}),
    lambda obj: obj | {"spec": obj["spec"] | {"parameters": {"by": "hand"}}},
    lambda obj: obj | {"status": {"pruneMark": {}}},
    lambda obj: obj | {"status": {"harmless": True}},
)


def some_declaration(rng):
    name, version = f"n{rng.randrange(4)}", f"v{rng.randrange(3)}"
    if rng.random() < 0.5:
        body = instance(name, version, namespace="shop")
    else:
        body = binding(name, secretName=version, namespace="shop")
    return Declaration(key_of(body), body, f"{name}.yaml", 1)


def is_in_place(declaration, store):
    live = store.get(declaration.key)
    if not live or "deletionTimestamp" in live["metadata"] or "pruneMark" in live.get("status", {}):
        return False
    return not differs(live, desired(declaration, live, SOURCE, store, None))


@pytest.mark.parametrize("seed", range(10))
def test_any_history_gives_the_inventory_of_its_last_state(seed):
    rng, tracker, store, valid = random.Random(seed), InventoryTracker(SOURCE), Store(), {}
    objects, frozen = {}, frozenset()
    for _ in range(300):
        new, chance = some_declaration(rng), rng.random()
        key, valid = new.key, dict(valid)
        if chance < 0.2:
            valid[key], frozen = new, frozen - {key}
        elif chance < 0.3:
            valid.pop(key, None)
            frozen ^= {key}
        elif chance < 0.4:
            objects.pop(key, None)
            store.remove(key)
        elif chance < 0.6 and key in objects:
            objects[key] = rng.choice(DRIFTS)(objects[key])
        else:
            owner = SOURCE if chance < 0.9 else OTHER
            objects[key] = desired(valid.get(key, new), None, owner, store, None)
        if key in objects:
            store.put(objects[key])
        if rng.random() < 0.3:
            continue

        declarations = Declarations(valid=valid, frozen=frozen)
        found = tracker.take(declarations, store)
        owned = {
            key
            for key, obj in objects.items()
            if is_owned_by(obj, SOURCE) and obj["metadata"].get("labels")
        }
        assert found.changed == [each for each in valid.values() if not is_in_place(each, store)]
        assert set(map(key_of, found.owned)) == owned
        assert set(map(key_of, found.undeclared)) == owned - valid.keys() - frozen
        assert found.may_clash == any(clashes(declarations, store))
