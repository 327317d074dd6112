"""The change for each declaration that differs from the cluster: create, update, adopt or move."""

from dataclasses import dataclass, field, replace

from agent.core.catalog.offerings import NO_CLASS, NO_PLAN, selector_of, with_references
from agent.core.conditions import standing_of
from agent.core.lifecycle.forecast import forecast
from agent.core.lifecycle.relatives import instance_key
from agent.core.ownership import applied_of, is_drifted, is_owned_by, owner_of
from agent.core.source import checks
from agent.core.source.desired import desired, differs
from agent.core.source.lineage import MOVED_PATH, Lineage, Lineages, moved_from
from agent.core.source.notes import notes_on
from agent.core.source.scene import Scene
from agent.core.source.trust import trust_in
from agent.core.store import Overlay
from agent.model import kinds, names
from agent.model.declarations import Declaration, Problem, Severity
from agent.model.journal import Verb
from agent.model.objects import (
    Json,
    Key,
    annotations_of,
    generation_of,
    is_deleting,
    key_of,
    spec_of,
    status_of,
    with_metadata,
)
from agent.model.plans import Action, Change
from agent.model.standings import Obstacle, Progress
from agent.model.steps import Save, Write

_ORDER = {kind.name: place for place, kind in enumerate(kinds.DECLARABLE_KINDS)}
_BROKERS = {kind.name for kind in kinds.BROKERS}


@dataclass
class Arrivals:
    future: Overlay  # The cluster as it is going to be.
    changes: dict[Key, Change] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    frozen: set[Key] = field(default_factory=set)  # Bad, or depending on something bad.
    moves: dict[Key, Key] = field(default_factory=dict)  # From the old name to the new.
    claims: list[Key] = field(default_factory=list)


def plan_arrivals(scene: Scene, changed: list[Declaration], leaving: set[Key]) -> Arrivals:
    planner = _Planner(scene, leaving)
    for declaration in sorted(changed, key=lambda each: _ORDER[each.key.kind]):
        planner.add(declaration)
    return planner.result


class _Planner:
    def __init__(self, scene: Scene, leaving: set[Key]) -> None:
        self._scene, self._leaving = scene, leaving
        self._source = scene.source.key
        self._trust = trust_in(self._source, scene.view, scene.context.settings)
        self._lineages = Lineages(scene)
        self._taken_ids: dict[str, Key] = {}
        problems = list(checks.clashes(scene.reading, scene.view))
        frozen = {*scene.reading.frozen, *(each.key for each in problems if each.key)}
        self.result = Arrivals(Overlay(scene.view), problems=problems, frozen=frozen)
        self._context = replace(scene.context, view=self.result.future)
        declared = (*scene.reading.declarations, *scene.reading.frozen)
        self._brokers = [key for key in declared if key.kind in _BROKERS]

    def add(self, declaration: Declaration) -> None:
        key, result = declaration.key, self.result
        if key in result.frozen:
            return
        try:
            self._trust.check_place(declaration.body)
            live = self._scene.view.get(key)
            change = self._for_existing(declaration, live) if live else self._for_new(declaration)
        except Obstacle as obstacle:
            result.problems += checks.problems_from(declaration, obstacle)
            result.frozen.add(key)
        except _Frozen as frozen:
            message = f"it is not applied while {frozen.cause} has an error"
            result.problems.append(declaration.problem((), message, severity=Severity.WARNING))
            result.frozen.add(key)
        else:
            if change:
                result.changes[key] = change

    def _wanted(self, declaration: Declaration, live: Json | None) -> Json:
        trace = self._scene.snapshot.traces.get(declaration.key)
        author = trace.author if trace else None
        return desired(declaration, live, self._source, self._scene.view, author)

    def _for_new(self, declaration: Declaration, replacing: Json | None = None) -> Change:
        key, wanted = declaration.key, self._wanted(declaration, None)
        checks.check_namespace(key, self._scene.view)
        change = Change(key, Action.CREATE, file=declaration.file, line=declaration.line)
        lineage = Lineage()
        if key.kind == kinds.INSTANCE.name:
            lineage = Lineage(replacing) if replacing else self._lineage(declaration, wanted)
        elif key.kind == kinds.BINDING.name:
            checks.check_binding_id_is_free(declaration, self._scene.view)
        if spec_of(wanted).get("externalID") and not lineage.id:
            self._trust.check_may_name_id()
        if not lineage.id:
            return self._forecast(replace(change, after=wanted), wanted)
        wanted = {**wanted, "spec": spec_of(wanted) | {"externalID": lineage.id}}
        change = replace(change, action=Action.REATTACH, after=wanted)
        if not (old := lineage.predecessor):
            return self._forecast(change, wanted)
        if not replacing:
            self.result.moves[key_of(old)] = key
            change = replace(change, action=Action.MOVE, before=old)
        change = replace(change, waits_for=f"{key_of(old)} to be let go")
        return self._forecast(change, {**wanted, "status": status_of(old)})

    def _lineage(self, declaration: Declaration, wanted: Json) -> Lineage:
        lineage, old = self._lineages.of(declaration, wanted), moved_from(declaration)
        if (
            lineage.id
            and self._taken_ids.setdefault(lineage.id, declaration.key) != declaration.key
        ):
            message = f"{self._taken_ids[lineage.id]} takes over the same instance"
            raise Obstacle("IDInUse", message, path=MOVED_PATH)
        if old and not lineage.id and not spec_of(wanted).get("externalID"):
            message = f"there is no {old}, so this is a new, empty instance"
            advice = "check the name, or remove the annotation"
            warning = declaration.problem(MOVED_PATH, message, advice, Severity.WARNING)
            self.result.problems.append(warning)
        return lineage

    def _for_existing(self, declaration: Declaration, live: Json) -> Change | None:
        self._check_owner(live)
        status = status_of(live)
        unmarked = {**live, "status": {k: v for k, v in status.items() if k != "pruneMark"}}
        unmark = (Save(unmarked),) if "pruneMark" in status else ()
        if is_deleting(live):
            stays = live["kind"] == kinds.INSTANCE.name and _is_not_being_deprovisioned(live)
            successor = self._for_new(declaration, live if stays else None)
            return replace(successor, writes=unmark, waits_for="the old object to be deleted")
        try:
            change = self._edit(declaration, live)
        except (Obstacle, _Frozen):
            if unmark:  # Whatever is wrong with it, it is declared again.
                self.result.changes[declaration.key] = _restoration(declaration, live, unmark)
            raise
        return _restoration(declaration, live, unmark, change) if unmark else change

    def _check_owner(self, live: Json) -> None:
        owner = owner_of(live)
        handed = annotations_of(live).get(names.HANDOVER) == self._source.path
        if owner and owner != self._source and self._scene.view.get(owner) and not handed:
            self.result.claims.append(key_of(live))
            advice = "remove it there, and it is handed over with its data"
            raise Obstacle("OwnedElsewhere", f"it is managed by {owner}", suggestion=advice)

    def _edit(self, declaration: Declaration, live: Json) -> Change | None:
        wanted = self._wanted(declaration, live)
        checks.check_immutable(declaration, live, wanted)
        if spec_of(wanted).get("externalID") != spec_of(live).get("externalID"):
            self._trust.check_may_name_id()
        if warning := checks.stale_pin(declaration, live):
            self.result.problems.append(warning)
        if not differs(live, desired(declaration, live, self._source, self._scene.view, None)):
            return None
        owned = is_owned_by(live, self._source)
        change = Change(
            declaration.key,
            Action.UPDATE if owned else Action.ADOPT,
            file=declaration.file,
            line=declaration.line,
            before=live,
            after=wanted,
            drift=owned and is_drifted(live),
            waits_for=self._earlier_author(live, wanted),
        )
        generation = generation_of(live) + (spec_of(wanted) != spec_of(live))
        return self._forecast(change, with_metadata(wanted, generation=generation))

    def _earlier_author(self, live: Json, wanted: Json) -> str:
        earlier, later = applied_of(live).email, applied_of(wanted).email
        locks = self._scene.context.settings.identity_locking and earlier not in ("", later)
        unfinished = (
            locks and not is_drifted(live) and standing_of(live).progress is Progress.WORKING
        )
        return f"the change by {earlier} to finish" if unfinished else ""

    def _forecast(self, change: Change, future: Json) -> Change:
        """Checks the change as the lifecycle would, and adds its broker calls and its write."""
        if change.key.kind == kinds.INSTANCE.name:
            change = self._forecast_instance(change, _with_some_id(future))
        elif change.key.kind == kinds.BINDING.name:
            change = self._forecast_binding(change, _with_some_id(future))
        assert change.after
        writes = () if change.waits_for else (Write(change.after),)
        return replace(change, writes=writes, notes=notes_on(change, self._scene))

    def _forecast_instance(self, change: Change, future: Json) -> Change:
        try:
            outlook = forecast(future, self._context, self._scene.now)
        except Obstacle as obstacle:
            broker = self._unpublished_broker(future)
            if obstacle.reason not in (NO_CLASS, NO_PLAN) or broker is None:
                raise
            if broker in self.result.frozen:
                raise _Frozen(broker) from obstacle
            adopts = annotations_of(future).get(names.ADOPT) == "true"
            guess = {
                Action.CREATE: () if adopts else (Verb.PROVISION,),
                Action.UPDATE: (Verb.UPDATE,),
            }
            waits_for = f"the catalog of {broker}, against which it is then checked"
            return replace(change, operations=guess.get(change.action, ()), waits_for=waits_for)
        broker = key_of(outlook.after.broker)
        if broker in self.result.frozen:
            raise _Frozen(broker)
        if broker in self._leaving and Verb.PROVISION in outlook.verbs:
            path = ("spec", selector_of(future).class_field)
            raise Obstacle(NO_CLASS, f"its broker, {broker}, is being removed", path=path)
        if not outlook.before or outlook.before.plan_id != outlook.after.plan_id:
            self._trust.check_plan(future, outlook.after)
        self.result.future.put(outlook.obj)
        assert change.after
        return replace(
            change,
            operations=outlook.verbs,
            after=with_references(change.after, outlook.after),
            plan_before=outlook.before.plan if outlook.before else None,
            plan_after=outlook.after.plan,
        )

    def _unpublished_broker(self, instance: Json) -> Key | None:
        """A declared broker whose catalog may yet bring what the instance names."""
        namespace = selector_of(instance).namespace
        for key in (key for key in self._brokers if key.namespace == namespace):
            live = self._scene.view.get(key)
            fetched = live is not None and standing_of(live).progress is Progress.DONE
            if key in self.result.changes or key in self.result.frozen or not fetched:
                return key
        return None

    def _forecast_binding(self, change: Change, future: Json) -> Change:
        instance = instance_key(future)
        if instance in self.result.frozen:
            raise _Frozen(instance)
        if instance in self._leaving:
            advice = "remove this binding too, or point it at another instance"
            path = ("spec", "instanceRef", "name")
            raise Obstacle(
                "InstanceLeaving", f"{instance} is being removed", path=path, suggestion=advice
            )
        planned = self.result.changes.get(instance)
        if planned and planned.waits_for:
            change = replace(change, waits_for=str(instance))
            if planned.plan_after is None:  # Nothing is known of its plan yet.
                return replace(change, operations=_guessed_binding_calls(change, future))
        try:
            return replace(
                change, operations=forecast(future, self._context, self._scene.now).verbs
            )
        except Obstacle as obstacle:
            if obstacle.reason != "ErrorInstanceNotReady":
                raise
        return self._behind_unfinished_instance(change, future, instance)

    def _behind_unfinished_instance(self, change: Change, future: Json, key: Key) -> Change:
        instance, now = self._scene.view.get(key), self._scene.now
        try:
            if instance and key not in self.result.changes:
                self.result.future.put(forecast(_with_some_id(instance), self._context, now).obj)
        except Obstacle:
            return change
        try:
            return replace(change, operations=forecast(future, self._context, now).verbs)
        except Obstacle as obstacle:
            if obstacle.reason != "ErrorInstanceNotReady":
                raise
            return change  # The instance has failed, so the binding is going to wait.


class _Frozen(Exception):
    def __init__(self, cause: Key) -> None:
        self.cause = cause


def _with_some_id(obj: Json) -> Json:
    spec = spec_of(obj)
    return (
        obj if spec.get("externalID") else {**obj, "spec": spec | {"externalID": str(key_of(obj))}}
    )


def _guessed_binding_calls(change: Change, future: Json) -> tuple[Verb, ...]:
    if change.action is Action.CREATE:
        return () if annotations_of(future).get(names.ADOPT) == "true" else (Verb.BIND,)
    edited = change.before is not None and spec_of(change.before) != spec_of(future)
    return (Verb.BIND, Verb.UNBIND) if edited else ()


def _is_not_being_deprovisioned(live: Json) -> bool:
    status = status_of(live)
    return (
        status.get("currentOperation") != "Deprovision"
        and status.get("deprovisionStatus") == "Required"
    )


def _restoration(
    declaration: Declaration, live: Json, unmark: tuple[Save, ...], edit: Change | None = None
) -> Change:
    """Clears the prune mark first. Any edit follows in the next pass."""
    blank = Change(
        declaration.key, Action.UPDATE, (), declaration.file, declaration.line, live, live
    )
    change = edit or blank
    return replace(
        change, writes=unmark, notes=("Its pending deletion is cancelled.", *change.notes)
    )
