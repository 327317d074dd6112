"""A hold also covers objects that no cache has: supporting resources, and retained instances."""

from datetime import UTC, datetime

from agent.core.cluster.ownership import source_label
from agent.core.cluster.store import Store
from agent.core.notifications.notices import situation_of
from agent.core.prune.holds import stored_form
from agent.model import kinds, names
from agent.model.changes import Hold, HoldReason
from agent.model.notices import Topic
from agent.model.objects import Key
from agent.report.holds import hold_lines, open_holds
from agent.report.overview import key_in, overview_json

SOURCE = Key(kinds.SOURCE.name, "agent", "default")
VOLUME = Key("PersistentVolumeClaim", "shop", "uploads")


def as_object(key):
    labels = {names.SOURCE_LABEL: source_label(SOURCE)}
    metadata = {"namespace": key.namespace, "name": key.name, "uid": key.name, "labels": labels}
    return {"kind": key.kind, "metadata": metadata, "spec": {}}


def holding(*keys):
    leaving = tuple((key, key.name) for key in sorted(keys))
    hold = Hold("id", HoldReason.CHANGED_SOURCE, "Unexplained", "", leaving)
    return as_object(SOURCE) | {"status": {"holds": [stored_form(hold)]}}


def shown(source, objects=()):
    [hold] = open_holds(source, objects, Store(objects))
    return "\n".join(hold_lines(SOURCE, hold))


def test_a_hold_on_a_supporting_resource_is_in_the_overview():
    [source] = overview_json(Store([holding(VOLUME)]))["sources"]
    assert [key_in(key) for hold in source["holds"] for key in hold["leaving"]] == [VOLUME]


def test_a_hold_on_a_supporting_resource_is_notified():
    source = holding(VOLUME)
    situation = situation_of(source, Store([source]), datetime(2030, 1, 1, tzinfo=UTC))
    assert len(situation.notices[Topic.HOLD]) == 1


def test_a_large_hold_names_its_supporting_resources():
    instances = [Key(kinds.INSTANCE.name, "shop", f"db{n}") for n in range(250)]
    lines = shown(holding(VOLUME, *instances), [*map(as_object, instances)])
    assert all(f"{key} is" in lines for key in (VOLUME, *instances))
    assert "more" not in lines


def test_a_hold_says_how_many_objects_it_cannot_name():
    volumes = [VOLUME._replace(name=f"volume{n}") for n in range(203)]
    assert "3 more objects" in shown(holding(*volumes))
