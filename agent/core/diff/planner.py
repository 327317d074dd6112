"""One planner for `diff` and `sync`: what differs, which calls that takes, and what must wait."""

from collections.abc import Iterator
from dataclasses import replace

from agent.core.cluster import indexes
from agent.core.cluster.conditions import health_of
from agent.core.cluster.ownership import owner_of
from agent.core.cluster.relations import instance_key, instance_of
from agent.core.consumers.usage import consumers_of
from agent.core.diff.applies import Applies, add_applies, problems_from
from agent.core.diff.approvers import with_approvers
from agent.core.diff.consumers import missing_rights, with_consumers
from agent.core.diff.contexts import with_context_notes
from agent.core.diff.destroyed import destroyed_after, empty_start_warnings
from agent.core.diff.given import DiffInput, Inventory
from agent.core.diff.ledger import after_the_ledger, ledger_problems, unclaimed_reservations
from agent.core.diff.marks import unmark
from agent.core.diff.notes import at_the_broker, sync_warnings
from agent.core.diff.policies import (
    after_the_removals,
    policy_flaws,
    standing_breaches,
    with_delays,
)
from agent.core.diff.removals import Removals, removals_of
from agent.core.diff.supporting.applies import add_supporting, edited_secrets
from agent.core.diff.supporting.documents import named_documents
from agent.core.diff.supporting.removals import supporting_last
from agent.core.lifecycle.dry_run import DryRun
from agent.core.policy.tenants import advised
from agent.core.policy.trust import Trust
from agent.core.policy.verdicts import Refusal
from agent.core.prune.given import PruneInput
from agent.core.prune.guard import find_holds, gone_under_a_rename
from agent.core.prune.holds import fingerprints, parse_key, stored_holds
from agent.core.prune.renames import find_renames
from agent.core.prune.window import window_after
from agent.core.text.wording import counted
from agent.model import kinds
from agent.model.changes import Action, Change, ChangeSet, Hold
from agent.model.declarations import Problem, Severity
from agent.model.health import Progress
from agent.model.objects import Json, Key, is_deleting, is_released, key_of, status_of

_BROKERS = {kind.name for kind in kinds.BROKERS}


def make_change_set(given: DiffInput) -> ChangeSet:
    given, applies = _with_supporting(given)
    declarations, inventory = given.declarations, given.inventory
    leaving = inventory.undeclared if declarations.complete else _surely_removed(given, inventory)
    add_applies(given, applies, {key_of(obj) for obj in leaving})
    to_prune = _prune_input(given, applies)
    if declarations.complete:
        removals = removals_of(given, leaving, applies) if leaving else Removals()
        holds = find_holds(to_prune, _holdable(given, applies, removals))
        changes = with_approvers(_guarded(given, applies, removals, holds), holds)
        if given.supporting:
            changes = supporting_last(given, given.supporting, changes, holds, removals.problems)
    else:
        removals, gone = _nothing_pruned(inventory), gone_under_a_rename(to_prune)
        holds = stored_holds(given.stored, inventory.undeclared + gone)
        changes = _without_probable_renames(to_prune, leaving + gone)
    changes = list(after_the_removals(changes, given, applies.dry_run.store))
    changes += unclaimed_reservations(given, {each.key for each in changes})
    changes = after_the_ledger(given, changes)
    recent, destroyed = window_after(to_prune, changes), destroyed_after(given, changes)
    changes += _unmarked(inventory, applies)
    if given.for_diff:
        changes += _unfinished(given, applies, {each.key for each in changes} | applies.frozen)
        covered = {each.key for each in changes}
        applies.problems += standing_breaches(given, applies.dry_run.store, covered)
        changes = list(with_delays(changes, applies.dry_run))
        changes = [with_context_notes(each, given, applies.dry_run) for each in changes]
        changes = [with_consumers(each, given, applies.dry_run) for each in changes]
    problems = [
        *advised(given.trust, given.source, declarations),
        *applies.problems,
        *removals.problems,
        *missing_rights(given),
        *policy_flaws(given, applies.dry_run.store),
    ]
    problems += [*sync_warnings(given), *empty_start_warnings(given, destroyed)]
    problems += ledger_problems(given)
    made = ChangeSet(
        given.source.key,
        given.revision.commit,
        tuple(changes),
        tuple(sorted(problems, key=lambda problem: (problem.file, problem.line))),
        tuple(holds),
        _claims(given, applies),
        declarations.complete,
        leaving=fingerprints(inventory.undeclared),
        recent_deprovisions=recent,
        destroyed=destroyed,
    )
    return _confined(made, given.trust)


def _with_supporting(given: DiffInput) -> tuple[DiffInput, Applies]:
    """The input as our own kinds find it, once the supporting resources are there."""
    supporting, declarations = given.supporting, given.declarations
    edited = edited_secrets(supporting) if supporting and given.for_diff else ()
    dry_run = DryRun(given.view, given.settings, given.installation, given.now, edited)
    dry_run.store.put(given.stored)
    applies = Applies(dry_run, frozen=set(declarations.frozen))
    if supporting is None:
        return given, applies
    view = given.view.copy()
    for namespace in add_supporting(given, supporting, applies):
        view.put(namespace)
    # Counted as frozen, they keep the source from being empty.
    named = {each.key for each in named_documents(declarations, given.source)}
    declarations = replace(declarations, frozen=declarations.frozen | named)
    revision = replace(given.revision, declarations=declarations)
    return replace(given, view=view, revision=revision), applies


def _prune_input(given: DiffInput, applies: Applies) -> PruneInput:
    return PruneInput(
        given.source,
        given.stored,
        given.revision,
        given.view,
        given.now,
        given.settings.agent_namespace,
        given.inventory.owned,
        [obj for obj in given.inventory.undeclared if key_of(obj) not in applies.moves],
        given.inventory.retained,
        applies.changes,
        applies.frozen,
    )


def _surely_removed(given: DiffInput, inventory: Inventory) -> list[Json]:
    """Of the missing declarations, those that are held, plainly gone, or from a sound file."""
    broken = {each.file for each in given.declarations.problems if each.severity is Severity.ERROR}
    removals = given.revision.removals.items()
    sure = {key for key, each in removals if not (each.doubt and each.last.file in broken)}
    holds = stored_holds(given.stored, inventory.undeclared)
    sure.update(key for hold in holds for key, _ in hold.leaving)
    return [obj for obj in inventory.undeclared if key_of(obj) in sure]


def _nothing_pruned(inventory: Inventory) -> Removals:
    count = sum(not is_deleting(obj) for obj in inventory.undeclared)
    kept = counted(count, "object")
    message = f"nothing is pruned until the source can be read in full, which keeps {kept}"
    return Removals(problems=[Problem(Severity.WARNING, "", 0, message)] if count else [])


def _without_probable_renames(to_prune: PruneInput, leaving: list[Json]) -> list[Change]:
    waiting = find_renames(to_prune, leaving).waiting
    waits_for = "the source to be readable, since it may be a rename"
    return [
        replace(change, writes=(), waits_for=waits_for, blocked=True)
        if waiting & {change.key, _instance_of(change)}
        else change
        for change in to_prune.changes.values()
    ]


def _instance_of(change: Change) -> Key:
    """The instance whose fate a change shares."""
    obj = change.after or change.before
    return instance_key(obj) if obj and change.key.kind == kinds.BINDING.name else change.key


def _holdable(given: DiffInput, applies: Applies, removals: Removals) -> dict[Key, Change]:
    """What a hold can cover. That includes what is kept for now, or it would slip out later."""

    def is_in_use(change: Change) -> bool:
        """A move is no removal, but a binding that it leaves behind is unbound."""
        unbound = [change.before] if change.before and change.action is Action.DELETE else []
        return given.source.hold_in_use and consumers_of(unbound, given.view) != ()

    holdable = {
        key: change
        for key, change in removals.changes.items()
        if change.action in (Action.DELETE, Action.RETAIN)
        and (applies.moves.get(_instance_of(change)) not in applies.changes or is_in_use(change))
    }
    for key in removals.kept - removals.offered:
        holdable[key] = Change(key, Action.RETAIN, before=given.view.get(key))
    return holdable


def _claims(given: DiffInput, applies: Applies) -> tuple[Key, ...]:
    """An error here must not withdraw a claim, or the other source would prune the object."""
    earlier = () if given.declarations.complete else status_of(given.stored).get("claims") or ()
    uncertain = map(given.view.get, (*given.declarations.frozen, *map(parse_key, earlier)))
    foreign = (obj for obj in uncertain if obj and owner_of(obj) not in (None, given.source.key))
    return tuple(sorted({*applies.claims, *map(key_of, foreign)}))


def _unmarked(inventory: Inventory, applies: Applies) -> list[Change]:
    """Whatever is wrong with a declaration, it is there: a removal before it was reverted."""
    idle = applies.frozen - applies.changes.keys()
    frozen = (obj for obj in (inventory.owned if idle else ()) if key_of(obj) in idle)
    return list(filter(None, map(unmark, frozen)))


def _guarded(
    given: DiffInput, applies: Applies, removals: Removals, holds: list[Hold]
) -> list[Change]:
    held = {
        key: hold.id
        for hold in holds
        if not hold.approved
        for key in (*(key for key, _ in hold.leaving), *hold.arriving)
    }
    staying = removals.kept | applies.frozen
    changes = {}
    for key, change in (applies.changes | removals.changes).items():
        instance = _instance_of(change)
        if change.action is Action.DELETE and instance != key and instance in staying:
            message = f"{key} is kept for as long as {instance} is"
            removals.problems.append(_warning(change, message))
        elif key not in removals.kept and (hold := held.get(key) or held.get(instance)):
            changes[key] = replace(
                change, hold=hold, writes=(), waits_for="", until=None, in_bin=False
            )
        elif change.action is Action.DELETE and change.before and is_deleting(change.before):
            if change.writes:  # Its deletion has begun, and asks to be confirmed.
                changes[key] = replace(change, action=Action.RESUME)
        else:
            changes[key] = change
    return list(_brokers_last(given, changes, removals))


def _brokers_last(
    given: DiffInput, changes: dict[Key, Change], removals: Removals
) -> Iterator[Change]:
    """A broker goes only after all that it holds, and stays with anything that stays."""
    for key, change in changes.items():
        if key.kind not in _BROKERS or change.action is not Action.DELETE or change.hold:
            yield change
            continue
        users = given.view.find(indexes.users_of(key)) + given.view.find(indexes.not_taken_over())
        fates = {key_of(user): changes.get(key_of(user)) for user in users if not is_deleting(user)}
        staying = [k for k, fate in fates.items() if not fate or fate.action is not Action.DELETE]
        hold = next((fate.hold for fate in fates.values() if fate and fate.hold), "")
        if staying:
            message = f"{key} is kept for {min(staying)}" + (" and others" * (len(staying) > 1))
            removals.problems.append(_warning(change, message))
        elif hold:
            yield replace(change, writes=(), hold=hold)
        else:
            yield replace(change, writes=(), waits_for="its instances to go") if users else change


def _warning(change: Change, message: str, advice: str = "") -> Problem:
    return Problem(Severity.WARNING, change.file, change.line, message, "", advice, change.key)


def _unfinished(given: DiffInput, applies: Applies, covered: set[Key]) -> Iterator[Change]:
    """The operations that are still to come for objects that match Git."""
    for obj in sorted(given.inventory.owned, key=lambda each: each["kind"] == kinds.BINDING.name):
        key, health = key_of(obj), health_of(obj)
        if key in covered or key.kind in _BROKERS or is_released(obj):
            continue
        # The dry run has also tried the removal of what is kept after all.
        is_going_on = is_deleting(obj) or key in given.declarations.valid
        verbs = applies.dry_run.settle(key).operations if is_going_on else ()
        declaration = given.declarations.valid.get(key)
        file, line = (declaration.file, declaration.line) if declaration else ("", 0)
        change = Change(key, Action.RESUME, verbs, file, line, obj, obj)
        is_behind = key.kind == kinds.INSTANCE.name and health.progress is not Progress.DONE
        held = at_the_broker(obj, given.view) if is_behind and not is_deleting(obj) else ()
        if verbs and (secret := applies.dry_run.edited_secret_of(obj)):
            note = f"Its parameters in the Secret `{secret}` change."
            yield replace(change, action=Action.UPDATE, notes=(note,))
        elif verbs or status_of(obj).get("currentOperation"):
            notes = () if health.progress is Progress.DONE else (f"{health.message}.",)
            yield replace(change, notes=held + notes)
        elif declaration and isinstance(refusal := applies.dry_run.trials[key].blocked, Refusal):
            applies.problems += problems_from(declaration, refusal)
        elif health.progress in (Progress.STALLED, Progress.FAILED):
            message = ". ".join((f"{key} is stalled: {health.message}", *held))
            applies.problems.append(_warning(change, message))


def _confined(change_set: ChangeSet, trust: Trust) -> ChangeSet:
    """A tenant prunes nothing in the agent's namespace, not even what it owns there from earlier.

    An instance may still be moved out or retained, which takes its bindings along.
    """
    inside = [change for change in change_set.changes if change.key.namespace == trust.closed]
    retained = {change.key for change in inside if change.action is Action.RETAIN}
    why = "the agent's namespace is the administrator's"
    advice = "move it out with moved-from, or have the administrator declare it"
    kept = {
        change.key: _warning(change, f"{change.key} is kept, since {why}", advice)
        for change in inside
        if change.action is Action.DELETE
        and not (change.before and instance_of(change.before) in retained)
    }
    if not kept:
        return change_set
    changes = tuple(change for change in change_set.changes if change.key not in kept)
    return replace(change_set, changes=changes, problems=(*change_set.problems, *kept.values()))
