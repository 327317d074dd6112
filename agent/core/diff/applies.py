"""The change for each declaration that differs from the cluster: create, update, adopt or move."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from agent.core.cluster import indexes
from agent.core.cluster.conditions import health_of
from agent.core.cluster.ownership import applied_of, is_drifted, is_owned_by, owner_of
from agent.core.cluster.relations import instance_of
from agent.core.diff.checks import Checks, check_same_class, clashes
from agent.core.diff.desired import desired, differs
from agent.core.diff.given import DiffInput
from agent.core.diff.notes import with_notes
from agent.core.diff.trials import Frozen, Trials
from agent.core.ledger.binding_ids import BindingIds, ids_of, with_ids
from agent.core.ledger.positions import fault_of
from agent.core.ledger.prior_instances import MOVED_PATH, PriorInstance, PriorInstances, moved_from
from agent.core.ledger.records import origin_of
from agent.core.ledger.reservations import reservation_of
from agent.core.lifecycle.confirmation import is_being_deprovisioned
from agent.core.lifecycle.dry_run import DryRun
from agent.core.lifecycle.parameters import BAD_PARAMETERS, InvalidParameters
from agent.core.policy.verdicts import OVER_LIMIT, Refusal
from agent.model import kinds, names
from agent.model.changes import Action, Change
from agent.model.declarations import Declaration, Problem, Severity
from agent.model.health import BlockedError, Progress
from agent.model.marks import Retain, with_mark
from agent.model.objects import Json, Key, annotations_of, is_deleting, key_of, spec_of, status_of
from agent.model.sharing import with_shared_parts
from agent.model.steps import Write, WriteStatus

_WITH_CALLS = (kinds.INSTANCE.name, kinds.BINDING.name)
_ORDER = {kind.name: place for place, kind in enumerate(kinds.DECLARABLE_KINDS)}


@dataclass
class Applies:
    dry_run: DryRun  # It has the cluster as it is going to be.
    changes: dict[Key, Change] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    frozen: set[Key] = field(default_factory=set)  # Bad, or depending on something bad.
    moves: dict[Key, Key] = field(default_factory=dict)  # From the old name to the new.
    claims: list[Key] = field(default_factory=list)

    def trials(self, given: DiffInput, leaving: set[Key]) -> Trials:
        return Trials(given, self.dry_run, self.changes, self.frozen, leaving)

    def report(self, problems: Iterable[Problem]) -> None:
        """An error freezes its object."""
        for problem in problems:
            self.problems.append(problem)
            if problem.key and problem.severity is Severity.ERROR:
                self.frozen.add(problem.key)

    @contextmanager
    def checking(self, declaration: Declaration) -> Iterator[None]:
        """Reports whatever stops the block, at the declaration's lines."""
        try:
            yield
        except BlockedError as blocked:
            self.report(problems_from(declaration, blocked))
        except Frozen as frozen:
            if declaration.key not in self.frozen:
                message = f"it is not applied while {frozen.cause} has an error"
                self.report([declaration.problem((), message, severity=Severity.WARNING)])
                self.frozen.add(declaration.key)


def problems_from(declaration: Declaration, blocked: BlockedError) -> list[Problem]:
    if isinstance(blocked, InvalidParameters | Refusal):
        return [
            declaration.problem((*blocked.path, *each.path), each.message, each.suggestion)
            for each in blocked.violations
        ]
    path = ("spec", "parametersFrom") if blocked.reason == BAD_PARAMETERS else blocked.path
    return [declaration.problem(path, blocked.message, blocked.suggestion)]


def add_applies(given: DiffInput, applies: Applies, leaving: set[Key]) -> None:
    if given.inventory.may_clash:
        applies.report(clashes(given.declarations, given.view))
    planner = _ApplyPlanner(given, applies, leaving)
    changed = given.inventory.changed
    if applies.dry_run.store.find(indexes.of_kind(kinds.POLICY)):  # An edit may make room.
        changed = sorted(changed, key=lambda each: not given.view.get(each.key))
    for declaration in in_order(changed):
        planner.add(declaration)


def in_order(declarations: Iterable[Declaration]) -> list[Declaration]:
    return sorted(declarations, key=lambda each: _ORDER[each.key.kind])


class _ApplyPlanner:
    def __init__(self, given: DiffInput, applies: Applies, leaving: set[Key]) -> None:
        self._given, self._applies, self._source = given, applies, given.source.key
        self._trust = given.trust
        self._checks = Checks(self._source, given.declarations, given.view)
        self._priors = PriorInstances(self._source, given.declarations, given.view)
        self._trials = applies.trials(given, leaving)
        self._taken_ids: dict[str, Key] = {}

    def add(self, declaration: Declaration) -> None:
        key, applies = declaration.key, self._applies
        live = self._given.view.get(key)
        with applies.checking(declaration):
            self._trust.check_place(declaration.body)
            if live:
                self._check_owner(live)
            with applies.checking(declaration):
                change = self._existing(declaration, live) if live else self._new(declaration)
                if change and key not in applies.frozen:
                    applies.changes[key] = change
            if live and "pruneMark" in status_of(live):  # Valid or not, it is declared again.
                applies.changes[key] = _restored(declaration, live, applies.changes.get(key))

    def _check_owner(self, live: Json) -> None:
        owner = owner_of(live)
        handed = annotations_of(live).get(names.HANDOVER) == self._source.path
        if owner and owner != self._source and self._given.view.get(owner) and not handed:
            self._applies.claims.append(key_of(live))
            advice = "remove it there, and it is handed over with its data"
            raise BlockedError("OwnedElsewhere", f"it is managed by {owner}", suggestion=advice)

    def _wanted(self, declaration: Declaration, live: Json | None) -> Json:
        view, revision = self._given.view, self._given.revision
        author = revision.authors.get(declaration.key)
        return desired(declaration, live, self._source, view, author, revision.commit)

    def _new(self, declaration: Declaration, replacing: Json | None = None) -> Change:
        key, wanted = declaration.key, self._wanted(declaration, None)
        self._applies.report(self._checks.of_new(declaration))
        change = Change(key, Action.CREATE, (), declaration.file, declaration.line, after=wanted)
        prior = PriorInstance(replacing)
        if key.kind == kinds.INSTANCE.name and not replacing:
            prior = self._prior_instance(declaration, wanted)
        if not prior.id:
            if spec_of(wanted).get("externalID"):
                self._trust.check_may_name_id()
            if key.kind == kinds.BINDING.name:
                change = self._with_recovered_id(change, wanted)
            return self._completed(change)
        wanted = {**wanted, "spec": spec_of(wanted) | {"externalID": prior.id}}
        action = Action.REATTACH if _name_in(prior) == key[1:] else Action.MOVE
        change = replace(change, action=action, after=wanted)
        if old := prior.predecessor:
            change = replace(change, waits_for=f"{key_of(old)} to be let go")
            if not replacing:
                self._applies.moves[key_of(old)] = key
                self._applies.dry_run.delete(key_of(old), Retain("It moves"))
                change = replace(change, before=old)
        return self._completed(change)

    def _with_recovered_id(self, change: Change, binding: Json) -> Change:
        reserved = reservation_of(binding, self._applies.dry_run.store)
        if reserved is None or reserved.reserved_for != (self._source, change.key):
            return change
        id_ = reserved.request.id
        named = {
            **binding,
            "spec": spec_of(binding) | {"externalID": spec_of(binding).get("externalID") or id_},
        }
        if ids_of(named).current != id_:  # It has been rotated since it was pinned.
            named = with_ids(named, BindingIds(id_))
        return replace(change, after=named, notes=("It takes back its ID from the ledger.",))

    def _prior_instance(self, declaration: Declaration, wanted: Json) -> PriorInstance:
        prior, key = self._priors.of(declaration, wanted), declaration.key
        if prior.id and (rival := self._taken_ids.setdefault(prior.id, key)) != key:
            raise BlockedError("IDInUse", f"{rival} takes over the same instance", path=MOVED_PATH)
        old = moved_from(declaration)
        fault = fault_of(self._given.stored)
        may_be_recovered = fault is not None and fault.needs_recovery
        if old and not (prior.id or spec_of(wanted).get("externalID") or may_be_recovered):
            message = f"there is no {old}, so this is a new, empty instance"
            advice = "check the name, or remove the annotation"
            warning = declaration.problem(MOVED_PATH, message, advice, Severity.WARNING)
            self._applies.report([warning])
        return prior

    def _existing(self, declaration: Declaration, live: Json) -> Change | None:
        if not is_deleting(live):
            return self._edit(declaration, live)
        stays = live["kind"] == kinds.INSTANCE.name and _is_not_being_deprovisioned(live)
        if live["kind"] in _WITH_CALLS:
            self._applies.dry_run.delete(declaration.key, None)
        successor = self._new(declaration, live if stays else None)
        return replace(successor, writes=(), waits_for="the old object to be deleted")

    def _edit(self, declaration: Declaration, live: Json) -> Change | None:
        wanted = self._wanted(declaration, live)
        self._applies.report(self._checks.of_edit(declaration, live))
        check_same_class(live, wanted)
        if spec_of(wanted).get("externalID") != spec_of(live).get("externalID"):
            self._trust.check_may_name_id()
        if not differs(live, desired(declaration, live, self._source, self._given.view, None)):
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
        return self._completed(change)

    def _earlier_author(self, live: Json, wanted: Json) -> str:
        if instance_of(live) != instance_of(wanted):
            return ""  # It may be waiting for the very instance that this edit names.
        earlier, later = applied_of(live).email, applied_of(wanted).email
        locks = self._given.settings.identity_locking and earlier not in ("", later)
        unfinished = locks and not is_drifted(live) and health_of(live).progress is Progress.WORKING
        return f"the change by {earlier} to finish" if unfinished else ""

    def _completed(self, change: Change) -> Change:
        try:
            change = with_notes(self._trials.tried(change))
        except Refusal as refusal:
            if refusal.reason != OVER_LIMIT or not self._trials.may_get_room(change):
                raise
            # Were it frozen, it would keep the instance whose removal makes room for it.
            declaration = self._given.declarations.valid[change.key]
            self._applies.problems += problems_from(declaration, refusal)
            return self._trials.waiting_for_room(change)
        assert change.after
        after = with_shared_parts(change.after)
        return replace(change, after=after, writes=() if change.waits_for else (Write(after),))


def _name_in(prior: PriorInstance) -> tuple[str, str]:
    """The namespace and the name that the instance has had until now."""
    holder = (prior.predecessor or {}).get("metadata") or origin_of(prior.record or {})
    return holder["namespace"], holder["name"]


def _is_not_being_deprovisioned(live: Json) -> bool:
    is_provisioned = status_of(live).get("deprovisionStatus") == "Required"
    return is_provisioned and not is_being_deprovisioned(live)


def _restored(declaration: Declaration, live: Json, edit: Change | None) -> Change:
    """Clears the prune mark first. Any edit follows in the next pass."""
    change = edit or Change(
        declaration.key, Action.UPDATE, (), declaration.file, declaration.line, live, live
    )
    note = "It is restored with its data: its pending deletion is cancelled."
    notes = () if is_deleting(live) else (note,)
    return replace(change, writes=(WriteStatus(with_mark(live, None)),), notes=notes + change.notes)
