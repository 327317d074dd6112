"""Deletions that look like accidents wait for an approval of that exact set."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from agent.core.addresses import same_repository
from agent.core.catalog.offerings import selector_of
from agent.core.digests import digest
from agent.core.source.departures import is_marked
from agent.core.source.scene import Scene
from agent.model import kinds, names
from agent.model.journal import Verb
from agent.model.objects import Json, Key, annotations_of, key_of, spec_of, status_of, uid_of
from agent.model.plans import Action, Change, Hold, HoldReason


def find_holds(
    scene: Scene, leaving: Mapping[Key, Change], arriving: Iterable[Change], owned: list[Json]
) -> list[Hold]:
    """Each deletion is in one hold at most. Once held, it stays so until approved or reverted."""
    uids = {key: uid_of(change.before) for key, change in leaving.items() if change.before}
    earlier = [_narrowed(hold, uids) for hold in stored_holds(scene.stored)]
    approved = [hold for hold in earlier if hold.approved and hold.leaving]
    cleared = {key for hold in approved for key, _ in hold.leaving}
    free = {
        key: change.before
        for key, change in leaving.items()
        if change.before and key not in cleared and not is_marked(change.before)
    }
    pairs = renames(free.values(), arriving)
    doomed = [key for key in free if Verb.DEPROVISION in leaving[key].operations]
    suspects = {
        HoldReason.EMPTY_SOURCE: _emptied(scene, free),
        HoldReason.PROBABLE_RENAME: _renamed(pairs),
        HoldReason.CHANGED_SOURCE: _source_changed(scene, free),
        HoldReason.MASS_DELETION: _too_many(scene, doomed, owned),
    }
    standing = {hold.reason: hold for hold in earlier if not hold.approved and hold.leaving}
    holds, taken = [], set[Key]()
    for reason, (keys, cause) in suspects.items():
        before = standing.get(reason)
        if reason is HoldReason.EMPTY_SOURCE and scene.source.allow_empty:
            continue
        held = (
            {*keys, *(key for key, _ in (before.leaving if before else ()))} & free.keys()
        ) - taken
        if held:
            taken |= held
            since = before.since if before else scene.snapshot.revision
            cause = cause if keys or not before else before.cause
            arrivals = sorted({new for old, new in pairs if old in held})
            holds.append(_hold(scene, reason, cause, since, {k: uids[k] for k in held}, arrivals))
    return approved + holds


def _narrowed(hold: Hold, uids: Mapping[Key, str]) -> Hold:
    return replace(
        hold, leaving=tuple(each for each in hold.leaving if uids.get(each[0]) == each[1])
    )


def _hold(
    scene: Scene, reason: HoldReason, cause: str, since: str, uids: dict[Key, str], new: list[Key]
) -> Hold:
    leaving, source = tuple(sorted(uids.items())), scene.source.key
    id_ = digest([reason, since, leaving, new], 8)
    remedy = f"If it is meant, run `brokersync approve {id_}`; if not, revert it in Git."
    if new:
        old = next(key for key in uids if key.kind == kinds.INSTANCE.name).path
        example = old if len(leaving) == 1 else "OLD-NAMESPACE/OLD-NAME"
        remedy = (
            f"To keep the data, annotate the new one with `{names.MOVED_FROM}: {example}`. "
            f"To replace it with an empty one, run `brokersync approve {id_}`."
        )
    if not scene.snapshot.revision:  # A working tree: the commit is going to give it another ID.
        remedy = remedy.replace(f" {id_}", f" --name {source.name}")
    return Hold(
        id_, reason, cause, since, leaving, tuple(new), id_ in approvals(scene.stored), remedy
    )


def approvals(source: Json) -> list[str]:
    return annotations_of(source).get(names.APPROVE, "").replace(",", " ").split()


def renames(leaving: Iterable[Json], arriving: Iterable[Change]) -> list[tuple[Key, Key]]:
    """One instance leaves as another of its class arrives, in its namespace or under its name."""
    places: dict[tuple[str, ...], list[Key]] = {}
    for obj in leaving:
        for place in _places(obj):
            places.setdefault(place, []).append(key_of(obj))
    pairs = set()
    for change in arriving:
        if change.after and change.action is Action.CREATE:
            # A moved-from that names nothing is probably a misspelt rename.
            anywhere = names.MOVED_FROM in annotations_of(change.after)
            near = [place for place in _places(change.after) if anywhere or place[0] != "anywhere"]
            pairs |= {(old, change.key) for place in near for old in places.get(place, ())}
    return sorted(pairs)


def _places(obj: Json) -> list[tuple[str, ...]]:
    key, selector = key_of(obj), selector_of(obj)
    if key.kind != kinds.INSTANCE.name:
        return []
    resolved = (spec_of(obj).get(selector.scope.class_ref) or {}).get("name")
    classes = filter(None, {resolved, selector.class_})
    spots = (("namespace", key.namespace), ("name", key.name), ("anywhere",))
    return [(*spot, class_) for class_ in classes for spot in spots]


def _emptied(scene: Scene, free: Mapping[Key, Json]) -> tuple[list[Key], str]:
    empty = not scene.reading.declarations and not scene.reading.frozen
    return [*free] if empty else [], "The source declares nothing, but still manages objects"


def _renamed(pairs: list[tuple[Key, Key]]) -> tuple[list[Key], str]:
    shown = ", ".join(f"{old.path} to {new.path}" for old, new in pairs[:3])
    more = ", and more" if len(pairs) > 3 else ""
    return [old for old, _ in pairs], f"This looks like a rename of {shown}{more}"


def _source_changed(scene: Scene, free: Mapping[Key, Json]) -> tuple[list[Key], str]:
    if how := _how_it_changed(scene):
        return [*free], f"The deletions came with {how}"
    hidden = {key: path for key, path in scene.snapshot.hidden.items() if key in free}
    files = ", ".join(sorted(set(hidden.values()))[:3])
    return [*hidden], f"The declarations moved to a file that is not read: {files}"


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


def _too_many(scene: Scene, doomed: list[Key], owned: list[Json]) -> tuple[list[Key], str]:
    limit = scene.source.max_deprovisions
    if len(doomed) > limit:
        return doomed, f"{len(doomed)} instance(s) would be deprovisioned, and the limit is {limit}"
    going = Counter(key.namespace for key in doomed)
    instances = [obj for obj in owned if doomed and obj["kind"] == kinds.INSTANCE.name]
    existing = Counter(key_of(obj).namespace for obj in instances if not is_marked(obj))
    emptied = sorted(
        name for name, count in going.items() if count >= 3 and count == existing[name]
    )
    cause = f"Every instance in the namespace {', '.join(emptied)} would be deprovisioned"
    return [key for key in doomed if key.namespace in emptied], cause


def stored_holds(source: Json) -> list[Hold]:
    return [
        Hold(
            each["id"],
            HoldReason(each["reason"]),
            each["cause"],
            each["since"],
            tuple((_parse_key(name), uid) for name, uid in each["leaving"].items()),
            tuple(map(_parse_key, each.get("arriving", ()))),
            each.get("approved", False),
            each.get("remedy", ""),
        )
        for each in status_of(source).get("holds") or ()
    ]


def stored_form(hold: Hold) -> Json:
    return {
        "id": hold.id,
        "reason": hold.reason.value,
        "cause": hold.cause,
        "since": hold.since,
        "leaving": {str(key): uid for key, uid in hold.leaving},
        "arriving": [str(key) for key in hold.arriving],
        "approved": hold.approved,
        "remedy": hold.remedy,
    }


def _parse_key(text: str) -> Key:
    kind, _, path = text.partition(" ")
    namespace, _, name = path.rpartition("/")
    return Key(kind, namespace, name)
