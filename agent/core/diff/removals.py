"""What becomes of each object that is no longer declared, before any hold is considered."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import timedelta

from agent.core.cluster import indexes
from agent.core.cluster.ownership import applied_of, source_at
from agent.core.cluster.relations import INSTANCE_PATH, instance_key
from agent.core.diff.applies import Applies
from agent.core.diff.deprovisions import Deprovisions
from agent.core.diff.given import DiffInput
from agent.core.diff.marks import mark_writes, unmark
from agent.core.diff.policies import policies_around
from agent.core.ledger.prior_instances import MOVED_PATH, moved_from
from agent.core.lifecycle.confirmation import is_being_deprovisioned
from agent.core.lifecycle.finalizers import is_guarded
from agent.core.policy.deletion import grace_of, policy_named, policy_of, why_kept
from agent.core.policy.floors import Floor, deletion_floor
from agent.core.policy.grace import put_off
from agent.core.policy.trust import Trust, trust_in
from agent.core.policy.verdicts import Refusal
from agent.model import kinds, names
from agent.model.changes import Action, Change
from agent.model.declarations import Problem, Severity
from agent.model.journal import Author, Verb
from agent.model.marks import Deprovision, Retain, Unbind, bin_mark, deprovision_mark, mark_of
from agent.model.objects import (
    Json,
    Key,
    annotations_of,
    is_deleting,
    is_released,
    key_of,
    status_of,
    with_annotations,
)
from agent.model.sources import DeletionPolicy
from agent.model.steps import Delete, Write

_REMOVALS = {kinds.INSTANCE.name: Verb.DEPROVISION, kinds.BINDING.name: Verb.UNBIND}


@dataclass
class Removals:
    changes: dict[Key, Change] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    kept: set[Key] = field(default_factory=set)  # Refused, or in doubt: they keep their bindings.
    offered: set[Key] = field(default_factory=set)  # Kept for another source to take over.


def removals_of(given: DiffInput, leaving: list[Json], applies: Applies) -> Removals:
    planner = _RemovalPlanner(given, applies)
    for obj in sorted(leaving, key=key_of):
        if not is_deleting(obj) or key_of(obj) in applies.moves or _is_pruned(obj):
            planner.add(obj)
    return planner.result


def _is_pruned(obj: Json) -> bool:
    """It is being deleted under a mark, and the broker has not accepted a deprovision yet."""
    return bool(deprovision_mark(obj)) and not (is_released(obj) or is_being_deprovisioned(obj))


def policy_for(instance: Json, given: DiffInput) -> DeletionPolicy:
    """The strictest of what the object says, and what the last commit that declared it said."""
    default = given.source.deletion_policy
    stated = (policy_of(each, default) for each in _versions(instance, given))
    return max(policy_named(applied_of(instance).policy, default), *stated)


def _versions(instance: Json, given: DiffInput) -> list[Json]:
    removal = given.revision.removals.get(key_of(instance))
    declared = (removal.last, *removal.later_names) if removal else ()
    return [instance, *(each.body for each in declared)]


class _RemovalPlanner:
    def __init__(self, given: DiffInput, applies: Applies) -> None:
        self._given, self._applies = given, applies
        self.result = Removals()
        self._deprovisions = Deprovisions(given, applies.dry_run.store)
        declarations = given.declarations.valid.values()
        self._successors = {old: each for each in declarations if (old := moved_from(each))}
        self._still_bound = {
            instance_key(each.body): each
            for each in declarations
            if each.key.kind == kinds.BINDING.name
        }
        self._claims = defaultdict[str, list[Key]](list)
        for other in given.view.find(indexes.of_kind(kinds.SOURCE)):
            for claim in status_of(other).get("claims") or ():
                self._claims[claim].append(key_of(other))
        self._unclear = _unclear_instances(given, applies)

    def add(self, obj: Json) -> None:
        key = key_of(obj)
        removal = self._given.revision.removals.get(key)
        file, line = (removal.last.file, removal.last.line) if removal else ("", 0)
        change = Change(key, Action.DELETE, file=file, line=line, before=obj)
        if heir := self._heir(obj):
            self._hand_over(change, obj, heir)
        elif key.kind == kinds.INSTANCE.name:
            self._instance(change, obj)
        else:
            is_recorded = key.kind == kinds.BINDING.name and self._given.source.ledger
            marking = mark_writes(obj, Unbind(*self._people(obj))) if is_recorded else ()
            change = replace(change, operations=self._calls(obj))
            self.result.changes[key] = replace(change, writes=(*marking, Delete(obj)))
        planned = self.result.changes.get(key)
        is_unguarded = key.kind in _REMOVALS and not is_guarded(obj)
        if planned and is_unguarded and Delete(obj) in planned.writes:
            waits_for = "its finalizer to be put back"
            self.result.changes[key] = replace(planned, writes=(), waits_for=waits_for)

    def _people(self, obj: Json) -> tuple[Author | None, str]:
        """Who removed it, and the approver that its mark already names."""
        removal, mark = self._given.revision.removals.get(key_of(obj)), mark_of(obj)
        return removal.author if removal else None, mark.approver if mark else ""

    def _calls(self, obj: Json) -> tuple[Verb, ...]:
        key, dry_run = key_of(obj), self._applies.dry_run
        if key.kind not in _REMOVALS:
            return ()
        stored = deprovision_mark(obj)
        due = Deprovision(self._given.now, grace_began=stored.removed_at if stored else None)
        mark = due if key.kind == kinds.INSTANCE.name else None
        operations, removal = dry_run.delete(key, mark).operations, _REMOVALS[key.kind]
        # If it is stuck, there is no telling what it holds, so assume the worst.
        is_stuck = dry_run.store.get(key) and removal not in operations
        return (*operations, removal) if is_stuck else operations

    def _heir(self, obj: Json) -> Key | None:
        key, given = key_of(obj), self._given
        claimants = {*given.revision.claimed.get(key, ()), *self._claims[str(key)]}
        trusts = (trust_in(each, given.view, given.settings) for each in claimants)
        if heirs := [trust for trust in trusts if self._may_inherit(trust, obj)]:
            return min(heirs, key=lambda heir: (not heir.is_administrator, heir.source)).source
        offered_to = source_at(annotations_of(obj).get(names.HANDOVER, ""))
        return offered_to if offered_to.name else None

    def _may_inherit(self, heir: Trust, obj: Json) -> bool:
        own = self._given.source.key
        if heir.source == own or not heir.reaches(key_of(obj)):
            return False
        # The heir's own policy would apply, so a claim must not be a way around protection.
        is_peer = heir.is_administrator or heir.source.namespace == own.namespace
        if is_peer or obj["kind"] != kinds.INSTANCE.name:
            return True
        return policy_for(obj, self._given) is not DeletionPolicy.PROTECT

    def _hand_over(self, change: Change, obj: Json, heir: Key) -> None:
        self.result.offered.add(change.key)
        self._keep(obj)
        if change.key in self.result.changes:
            return
        if annotations_of(obj).get(names.HANDOVER) == heir.path:
            message = f"{change.key} is kept until {heir} takes it over"
            advice = "to prune it instead, declare it here again first"
            self._report(change, message, advice, Severity.WARNING)
            return
        offered = with_annotations(obj, {names.HANDOVER: heir.path})
        self.result.changes[change.key] = replace(
            change, action=Action.HAND_OVER, writes=(Write(offered),), notes=(f"To {heir}.",)
        )

    def _instance(self, change: Change, obj: Json) -> None:
        key, policy, floor = change.key, policy_for(obj, self._given), self._floor(obj)
        if (new := self._applies.moves.get(key)) and new in self._applies.changes:
            self._retain(change, obj, f"It moves to {new.path}")
        elif new:
            self._put_off(change, obj)
        elif policy is DeletionPolicy.PROTECT:
            advice = "declare it again; to delete it, sync another deletion-policy first"
            self._report(change, f"{key} is protected, so it is not removed", advice)
            self._put_off(change, obj)
        elif floor.policy is DeletionPolicy.PROTECT:
            advice = "declare it again; to delete it, have the administrator change that first"
            self._report(change, f"{key} is not removed: {floor.reason}", advice)
            self._put_off(change, obj)
        elif not is_deleting(obj) and self._is_in_doubt(change):
            self._put_off(change, obj)
        elif policy is DeletionPolicy.RETAIN:
            reasons = filter(None, map(why_kept, _versions(obj, self._given)))
            self._retain(change, obj, next(reasons, "Its deletion-policy is `retain`"))
        elif floor.reason:
            self._retain(change, obj, floor.reason)
        elif (grace := self._grace(change, obj)) is None:
            self._put_off(change, obj)
        else:
            change = replace(change, operations=self._calls(obj))
            self.result.changes[key] = change = self._deprovisions.timed(change, obj, grace)
            self.result.problems += self._deprovisions.lingering_bindings(change)

    def _floor(self, obj: Json) -> Floor:
        views = (self._given.view, self._applies.dry_run.store)
        return deletion_floor(policies_around(key_of(obj).namespace, *views))

    def _keep(self, obj: Json) -> None:
        self.result.kept.add(key_of(obj))
        if change := unmark(obj):
            self.result.changes[change.key] = change

    def _put_off(self, change: Change, obj: Json) -> None:
        """Without its mark, it would get whatever period the settings give by then."""
        if not ((mark := bin_mark(obj)) and mark.period):
            self._keep(obj)
            return
        self.result.kept.add(change.key)
        if writes := mark_writes(obj, put_off(mark)):
            notes = ("Its grace period begins again once it is no longer kept.",)
            change = replace(change, action=Action.RESUME, after=obj, writes=writes, notes=notes)
            self.result.changes[change.key] = change

    def _is_in_doubt(self, change: Change) -> bool:
        key, view = change.key, self._given.view
        if successor := self._successors.get(key):
            if view.get(successor.key):
                message = f"it already has an instance of its own, so it cannot take over {key}"
                advice = "remove the annotation, which deprovisions the old one"
                self.result.problems.append(successor.problem(MOVED_PATH, message, advice))
            return True
        if binding := self._still_bound.get(key):
            if binding.key not in self._applies.frozen:
                message, advice = f"{key} is being removed", "remove this binding too"
                self.result.problems.append(binding.problem(INSTANCE_PATH, message, advice))
            return True
        for place in (("namespace", key.namespace), ("name", key.name), ("anywhere", "")):
            if new := self._unclear.get(place):
                message = f"{key} is kept until {new}, which may be its new name, can be created"
                self._report(change, message, severity=Severity.WARNING)
                return True
        return False

    def _retain(self, change: Change, obj: Json, reason: str) -> None:
        marking = mark_writes(obj, Retain(reason, *self._people(obj)))
        self.result.changes[change.key] = replace(
            change,
            action=Action.RETAIN,
            writes=marking if is_deleting(obj) else (*marking, Delete(obj)),
            notes=(f"{reason}. The broker keeps the instance and its data.",),
        )

    def _grace(self, change: Change, obj: Json) -> timedelta | None:
        """The longest that is asked for. None if one cannot be read, since it may be any length."""
        try:
            asked = map(grace_of, _versions(obj, self._given))
            return max(
                self._given.source.deletion_grace, self._deprovisions.least_grace(obj), *asked
            )
        except Refusal as refusal:
            _, cause, advice = refusal.violations[0]
            self._report(change, f"{change.key} is kept, since {cause}", advice)
            return None
        except ValueError as error:
            message = f"{change.key} is kept, since its {names.DELETION_GRACE} cannot be read"
            self._report(change, message, f"correct it with `kubectl annotate`: {error}")
            return None

    def _report(
        self, change: Change, message: str, advice: str = "", severity: Severity = Severity.ERROR
    ) -> None:
        problem = Problem(severity, change.file, change.line, message, "", advice, change.key)
        self.result.problems.append(problem)


def _unclear_instances(given: DiffInput, applies: Applies) -> dict[tuple[str, str], Key]:
    """New instances whose class is not known, by where the one that they replace could be."""
    unchecked = (
        key
        for key, change in applies.changes.items()
        if change.action is Action.CREATE and change.plan_after is None
    )
    unclear = {}
    for key in sorted({*applies.frozen, *unchecked}):
        if key.kind == kinds.INSTANCE.name and not given.view.get(key):
            unclear["namespace", key.namespace] = unclear["name", key.name] = key
            declaration = given.declarations.valid.get(key)
            # One that cannot be read may say that it is moved, and a move may be misspelt.
            if declaration is None or moved_from(declaration):
                unclear["anywhere", ""] = key
    return unclear
