"""What becomes of each object that is no longer declared, before any hold is considered."""

from dataclasses import dataclass, field, replace

from agent.core import indexes
from agent.core.catalog.offerings import selector_of
from agent.core.lifecycle.forecast import forecast_removal
from agent.core.lifecycle.relatives import instance_key
from agent.core.ownership import applied_of
from agent.core.source.arrivals import Arrivals
from agent.core.source.lineage import MOVED_PATH, moved_from
from agent.core.source.scene import Scene
from agent.core.source.trust import trust_in
from agent.model import kinds, names
from agent.model.declarations import Problem, Severity
from agent.model.journal import Verb
from agent.model.objects import (
    Json,
    Key,
    annotations_of,
    is_deleting,
    key_of,
    spec_of,
    status_of,
    uid_of,
    with_annotations,
)
from agent.model.plans import Action, Change
from agent.model.sources import Policy
from agent.model.standings import Obstacle
from agent.model.steps import Delete, Save, Write
from agent.model.times import format_time, parse_time


@dataclass
class Departures:
    changes: dict[Key, Change] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    kept: set[Key] = field(default_factory=set)  # Refused, or in doubt: they keep their bindings.


def plan_departures(scene: Scene, leaving: list[Json], arrivals: Arrivals) -> Departures:
    planner = _Planner(scene, arrivals)
    for obj in sorted(leaving, key=key_of):
        if not is_deleting(obj) or key_of(obj) in arrivals.moves:
            planner.add(obj)
    return planner.result


def policy_for(instance: Json, scene: Scene) -> Policy:
    """The strictest of what the object says, and what the last commit that declared it said."""
    trace = scene.snapshot.traces.get(key_of(instance))
    stated = [annotations_of(instance).get(names.DELETION_POLICY, ""), applied_of(instance).policy]
    if trace and trace.last:
        stated.append(annotations_of(trace.last.body).get(names.DELETION_POLICY, ""))
    default = scene.source.deletion_policy
    # A word that is none of the three was surely not meant to destroy anything.
    return max(Policy.__members__.get(w.upper(), Policy.PROTECT) if w else default for w in stated)


def is_marked(instance: Json) -> bool:
    return bool((status_of(instance).get("pruneMark") or {}).get("uid") == uid_of(instance))


class _Planner:
    def __init__(self, scene: Scene, arrivals: Arrivals) -> None:
        self._scene, self._arrivals = scene, arrivals
        self.result = Departures()
        declarations = scene.reading.declarations.values()
        self._successors = {old: each for each in declarations if (old := moved_from(each))}
        self._still_bound = {
            instance_key(each.body): each
            for each in declarations
            if each.key.kind == kinds.BINDING.name
        }
        self._claims = {
            claim: key_of(other)
            for other in scene.view.find(indexes.of_kind(kinds.SOURCE))
            for claim in status_of(other).get("claims") or ()
            if key_of(other) != scene.source.key
        }

    def add(self, obj: Json) -> None:
        key = key_of(obj)
        trace = self._scene.snapshot.traces.get(key)
        file, line = (trace.last.file, trace.last.line) if trace and trace.last else ("", 0)
        change = Change(key, Action.DELETE, file=file, line=line, before=obj)
        if heir := self._heir(obj):
            self._hand_over(change, obj, heir)
        elif key.kind == kinds.INSTANCE.name:
            self._instance(change, obj)
        else:
            self.result.changes[key] = replace(
                change, operations=self._calls(obj), writes=(Delete(obj),)
            )

    def _calls(self, obj: Json) -> tuple[Verb, ...]:
        if obj["kind"] not in (kinds.INSTANCE.name, kinds.BINDING.name):
            return ()
        try:
            return forecast_removal(obj, self._scene.context, self._scene.now)
        except Obstacle:  # Its status says nothing certain, so assume the worst.
            return (Verb.UNBIND if obj["kind"] == kinds.BINDING.name else Verb.DEPROVISION,)

    def _heir(self, obj: Json) -> Key | None:
        key, scene = key_of(obj), self._scene
        heir = scene.snapshot.claimed.get(key) or self._claims.get(str(key))
        if heir and trust_in(heir, scene.view, scene.context.settings).reaches(key):
            return heir
        namespace, _, name = annotations_of(obj).get(names.HANDOVER, "").partition("/")
        return Key(kinds.SOURCE.name, namespace, name) if name else None

    def _hand_over(self, change: Change, obj: Json, heir: Key) -> None:
        self.result.kept.add(change.key)
        if annotations_of(obj).get(names.HANDOVER) == heir.path:
            message = f"{change.key} is kept until {heir} takes it over"
            self._report(
                change,
                message,
                "to prune it instead, declare it here again first",
                Severity.WARNING,
            )
            return
        offered = with_annotations(obj, {names.HANDOVER: heir.path})
        self.result.changes[change.key] = replace(
            change, action=Action.HAND_OVER, writes=(Write(offered),), notes=(f"To {heir}.",)
        )

    def _instance(self, change: Change, obj: Json) -> None:
        key = change.key
        if new := self._arrivals.moves.get(key):
            if new in self._arrivals.changes:
                self._retain(change, obj, f"It moves to {new.path}")
                return
        elif (policy := policy_for(obj, self._scene)) is Policy.PROTECT:
            advice = "declare it again; to delete it, sync another deletion-policy first"
            self._report(change, f"{key} is protected, so it is not removed", advice)
        elif not self._is_in_doubt(change):
            if policy is Policy.RETAIN:
                self._retain(change, obj, "Its deletion-policy is `retain`")
            else:
                self._deprovision(change, obj)
            return
        self.result.kept.add(key)
        if "pruneMark" in status_of(obj):
            status = {name: value for name, value in status_of(obj).items() if name != "pruneMark"}
            unmark = (Save({**obj, "status": status}),)
            self.result.changes[key] = replace(
                change, action=Action.UPDATE, after=obj, writes=unmark
            )

    def _is_in_doubt(self, change: Change) -> bool:
        key, view = change.key, self._scene.view
        if successor := self._successors.get(key):
            if view.get(successor.key):
                message = f"it already has an instance of its own, so it cannot take over {key}"
                advice = "remove the annotation, which deprovisions the old one"
                self.result.problems.append(successor.problem(MOVED_PATH, message, advice))
            return True
        if binding := self._still_bound.get(key):
            if binding.key not in self._arrivals.frozen:
                path, advice = ("spec", "instanceRef", "name"), "remove this binding too"
                self.result.problems.append(
                    binding.problem(path, f"{key} is being removed", advice)
                )
            return True
        for bad in self._arrivals.frozen:
            # A declaration that cannot be read may say that it is moved from this one.
            akin = bad.namespace == key.namespace or bad.name == key.name
            unread = bad in self._scene.reading.frozen
            if bad.kind == key.kind and not view.get(bad) and (akin or unread):
                message = (
                    f"{key} is kept while the new {bad}, which may be its new name, has an error"
                )
                self._report(change, message, severity=Severity.WARNING)
                return True
        return False

    def _retain(self, change: Change, obj: Json, reason: str) -> None:
        mark = {"uid": uid_of(obj), "retain": reason}
        marking = () if status_of(obj).get("pruneMark") == mark else (_marking(obj, mark),)
        self.result.changes[change.key] = replace(
            change,
            action=Action.RETAIN,
            writes=marking if is_deleting(obj) else (*marking, Delete(obj)),
            notes=(f"{reason}. The broker keeps the instance and its data.",),
        )

    def _deprovision(self, change: Change, obj: Json) -> None:
        scene = self._scene
        change = replace(change, operations=self._calls(obj), plan_before=self._plan_of(obj))
        if bindings := scene.view.find(indexes.bindings_naming(change.key)):
            listed = ", ".join(sorted(key_of(each).name for each in bindings)[:10])
            change = replace(change, waits_for=f"its bindings to go ({listed})")
            self.result.changes[change.key] = change
            return
        mark = status_of(obj).get("pruneMark") or {}
        writes: list[Save | Delete] = []
        if not is_marked(obj) or "deleteAfter" not in mark:
            trace = scene.snapshot.traces.get(change.key)
            author = {"email": trace.author.email, "commit": trace.author.commit} if trace else {}
            due = format_time(scene.now + scene.source.deletion_grace, "milliseconds")
            mark = {"uid": uid_of(obj), "deleteAfter": due, **author}
            writes.append(_marking(obj, mark))
        if scene.now >= (until := parse_time(mark["deleteAfter"])):
            writes.append(Delete(obj))
        else:
            waits_for = f"its grace period to end at {format_time(until)}; a revert keeps it"
            change = replace(change, waits_for=waits_for, until=until)
        self.result.changes[change.key] = replace(change, writes=tuple(writes))

    def _plan_of(self, instance: Json) -> Json | None:
        selector = selector_of(instance)
        name = (spec_of(instance).get(selector.scope.plan_ref) or {}).get("name", "")
        return self._scene.view.get(Key(selector.scope.plan_kind.name, selector.namespace, name))

    def _report(
        self, change: Change, message: str, advice: str = "", severity: Severity = Severity.ERROR
    ) -> None:
        problem = Problem(severity, change.file, change.line, message, "", advice, change.key)
        self.result.problems.append(problem)


def _marking(obj: Json, mark: Json) -> Save:
    return Save({**obj, "status": status_of(obj) | {"pruneMark": mark}})
