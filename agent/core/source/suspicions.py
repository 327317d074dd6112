"""The ways in which a set of removals can look like an accident."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Final, NamedTuple

from agent.core.addresses import same_repository
from agent.core.catalog.offerings import offering_behind, selector_of
from agent.core.lifecycle.retention import origin_of
from agent.core.lifecycle.status import read_journal
from agent.core.source.arrivals import Arrivals
from agent.core.source.departures import is_condemned
from agent.core.source.scene import Scene
from agent.core.wording import counted
from agent.model import kinds, names
from agent.model.objects import Json, Key, annotations_of, is_deleting, key_of, spec_of, status_of
from agent.model.plans import Action
from agent.model.scopes import scope_of
from agent.model.standings import Obstacle

_UNKNOWN_CLASS: Final = ""  # Of a record that no broker ever confirmed. It may be any.


class Suspicion(NamedTuple):
    leaving: Collection[Key] = ()
    cause: str = ""
    arriving: Collection[Key] = ()


def probable_rename(scene: Scene, leaving: Collection[Json], arrivals: Arrivals) -> Suspicion:
    old, new = _lookalikes(leaving, _newcomers(scene, arrivals))
    # While a source cannot be read in full, a new name can be created before the old one is missed.
    older, newer = _lookalikes(leaving, filter(None, map(scene.view.get, scene.snapshot.added)))
    if not old:
        cause = f"{_some(newer)} arrived while the source was unreadable, and may replace "
        return Suspicion(older, cause + _some(older))
    return Suspicion(old | older, f"This looks like a rename of {_some(old)} to {_some(new)}", new)


def perhaps_renamed(scene: Scene, gone: Collection[Json], arrivals: Arrivals) -> list[Json]:
    old, _ = _lookalikes(gone, _newcomers(scene, arrivals))
    return [obj for obj in gone if key_of(obj) in old]


def former_self(key: Key, record: Json, scene: Scene) -> Json:
    """As much of the instance that a record once was as it takes to recognise a rename."""
    spec: Json = {}
    with suppress(Obstacle):
        if accepted := read_journal(record).accepted:
            scope = scope_of(accepted.broker.namespace)
            spec[f"{scope.class_prefix}ExternalName"] = accepted.class_selector
            if offering := offering_behind(accepted, scene.view):
                spec[scope.class_ref] = {"name": key_of(offering.class_).name}
    metadata = {"namespace": key.namespace, "name": key.name, "uid": origin_of(record).get("uid")}
    return {"kind": key.kind, "metadata": metadata, "spec": spec}


def _newcomers(scene: Scene, arrivals: Arrivals) -> Iterator[Json]:
    """What is to be created empty, now or once its error is mended."""
    for change in arrivals.changes.values():
        if change.after and change.action is Action.CREATE:
            yield change.after
    for key in arrivals.frozen & scene.reading.declarations.keys():
        if not scene.view.get(key):
            yield scene.reading.declarations[key].body


def _lookalikes(leaving: Iterable[Json], arriving: Iterable[Json]) -> tuple[set[Key], set[Key]]:
    """Instances of one class that leave and arrive in one namespace, or under one name."""
    left: dict[tuple[str, ...], list[Key]] = {}
    for obj in leaving:
        for place in _places(obj, anywhere=True):
            left.setdefault(place, []).append(key_of(obj))
    shared, new = set(), set()
    for obj in arriving if left else ():
        # A moved-from that names nothing is probably a misspelt rename.
        own = _places(obj, anywhere=names.MOVED_FROM in annotations_of(obj))
        if places := (own | {(*place[:-1], _UNKNOWN_CLASS) for place in own}) & left.keys():
            shared |= places
            new.add(key_of(obj))
    return {key for place in shared for key in left[place]}, new


def _places(obj: Json, *, anywhere: bool) -> set[tuple[str, ...]]:
    key, selector = key_of(obj), selector_of(obj)
    if key.kind != kinds.INSTANCE.name:
        return set()
    resolved = (spec_of(obj).get(selector.scope.class_ref) or {}).get("name")
    spots = [("namespace", key.namespace), ("name", key.name), *[("anywhere", "")] * anywhere]
    classes = [each for each in (resolved, selector.class_) if each] or [_UNKNOWN_CLASS]
    return {(*spot, class_) for class_ in classes for spot in spots}


def changed_source(scene: Scene, leaving: Collection[Key], unexplained: list[Key]) -> Suspicion:
    if how := _how_it_changed(scene):
        return Suspicion([*leaving], f"The deletions came with {how}")
    if unexplained:
        cause = "Objects that Git does not declare turned up without a commit, as after a restore"
        return Suspicion(unexplained, cause)
    hidden = {key: path for key, path in scene.snapshot.hidden.items() if key in leaving}
    files = ", ".join(sorted(set(hidden.values()))[:3])
    return Suspicion(hidden, f"The declarations moved to a file that is not read: {files}")


def _how_it_changed(scene: Scene) -> str:
    baseline, source = status_of(scene.stored).get("baseline"), scene.source
    if not baseline:
        return "a GitSource that has no record of an earlier sync"
    if not same_repository(baseline.get("repository", ""), source.repository):
        return "another repository"
    for name, now in (("ref", source.ref), ("path", source.path)):
        if baseline.get(name, "") != now:
            return f"another {name}"
    if baseline.get("defaultNamespace") != source.default_namespace:
        return "another default namespace"
    if baseline.get("ignore", "") != scene.reading.ignore_digest:
        return "a change to an ignore file"
    return "a force push" if scene.snapshot.rewritten else ""


def empty_source(scene: Scene, leaving: Collection[Key]) -> Suspicion:
    if scene.reading.declarations or scene.reading.frozen:
        return Suspicion()
    return Suspicion([*leaving], f"The source declares nothing, but still manages {_some(leaving)}")


def mass_deletion(scene: Scene, doomed: Collection[Key], owned: list[Json]) -> Suspicion:
    limit = scene.source.max_deprovisions
    if len(doomed) > limit:
        cause = f"{counted(len(doomed), 'instance')} would be deprovisioned; the limit is {limit}"
        return Suspicion(doomed, cause)
    going = Counter(key.namespace for key in doomed)
    inhabited = {
        key_of(obj).namespace
        for obj in (owned if doomed else ())
        if obj["kind"] == kinds.INSTANCE.name
        and not (key_of(obj) in doomed or is_condemned(obj) or is_deleting(obj))
    }
    emptied = {name for name, count in going.items() if count >= 3} - inhabited
    cause = f"Every instance in the namespace {', '.join(sorted(emptied))} would be deprovisioned"
    return Suspicion([key for key in doomed if key.namespace in emptied], cause)


def _some(keys: Collection[Key]) -> str:
    paths = sorted({key.path for key in keys})
    return ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if paths[3:] else "")
