"""The real `decide` on a copy of the cluster, against a broker that agrees to everything.

It tells a diff which operations a change leads to, and what would block them.
"""

from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count
from typing import Final

from agent.core.cluster import indexes
from agent.core.cluster.conditions import health_of
from agent.core.cluster.context import Context, MintEvidence
from agent.core.cluster.journals import read_journal
from agent.core.cluster.relations import instance_of, sources_of
from agent.core.cluster.store import Store
from agent.core.lifecycle import confirmation, outcomes, rollouts
from agent.core.lifecycle.decide import first_decision, next_decision
from agent.core.lifecycle.finalizers import guarded
from agent.core.lifecycle.given import Intent, ReconcileInput
from agent.core.lifecycle.status import with_status
from agent.core.policy.tallies import RunningTallies
from agent.core.policy.verdicts import Delay
from agent.model.health import BlockedError, Health, Progress
from agent.model.journal import Journal, Request, Stage, Verb, WrittenSecret
from agent.model.marks import Deprovision, PruneMark, deprovision_mark, with_mark
from agent.model.objects import (
    Json,
    Key,
    generation_of,
    is_deleting,
    is_released,
    key_of,
    spec_of,
    status_of,
    uid_of,
    with_metadata,
)
from agent.model.settings import Installation, Settings
from agent.model.steps import Delete, Query, Restart, Step, Wait, Write, WriteStatus
from agent.model.times import format_time

_MOST_STEPS: Final = 500
_NEVER: Final = timedelta(days=3650)  # A diff names one renewal of credentials at most.


@dataclass(slots=True)
class Trial:
    operations: tuple[Verb, ...] = ()
    accepted_before: Request | None = None  # What the broker held before the first of them.
    blocked: BlockedError | None = None  # Where the object has come to rest, short of its spec.
    restarts: tuple[Key, ...] = ()
    awaits_consumers: bool = False  # Before it revokes old credentials.
    awaited: str = ""  # The first window or wave that it waits for.


class DryRun:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        installation: Installation,
        now: datetime,
        edited_secrets: Container[tuple[str, str, str]] = (),
    ) -> None:
        self.store, self._now = store.copy(), now
        self.trials = defaultdict[Key, Trial](Trial)
        self._ids = (f"new-{number}" for number in count())
        self._minted: set[tuple[Key, str]] = set()
        self._evidence = defaultdict[Key, dict[str, MintEvidence]](dict)
        self._undelayed: set[Key] = set()
        self.besides = RunningTallies(self.store).besides
        self._context = Context(
            self.store,
            settings,
            replace(installation, started=None),
            minted=self._minted,
            evidence=self._evidence,
            sees_secrets=False,
            edited_secrets=edited_secrets,
            besides=self.besides,
            undelayed=self._undelayed,
        )

    def apply(self, obj: Json) -> Trial:
        """Creates or replaces the object, as the source would."""
        if not uid_of(obj):
            born = {"uid": next(self._ids), "creationTimestamp": format_time(self._now)}
            obj = with_metadata(obj, **born)
            self.store.remove(key_of(obj))
            if not spec_of(obj).get("externalID"):
                obj["spec"] = spec_of(obj) | {"externalID": self._mint(key_of(obj), uid_of(obj))}
        self._write(obj)
        return self.settle(key_of(obj))

    def delete(self, key: Key, mark: PruneMark | None) -> Trial:
        """An instance is taken to outlive its bindings, whoever has to delete those."""
        if isinstance(mark, Deprovision):
            self._assume_confirmed(key)
        if obj := self.store.get(key):
            obj = obj if is_deleting(obj) else guarded(obj)
            if isinstance(mark, Deprovision):
                self._drop_bindings(obj)
            self.store.put(obj := with_mark(obj, mark) if status_of(obj) or mark else obj)
            self._delete(obj)
        return self.settle(key)

    def settle(self, key: Key) -> Trial:
        """Runs until the object rests for good, or until its credentials are next renewed."""
        trial, now = self.trials[key], self._now
        journal: Journal | None = None  # It is stored only at rest, which saves half the time.
        for _ in range(_MOST_STEPS):
            if (obj := self.store.get(key)) is None:
                return trial
            try:
                current = journal or read_journal(obj)
                given = ReconcileInput(obj, current, self._context_for(obj), now)
                decision = None if journal else first_decision(given)
            except BlockedError as blocked:
                trial.blocked = blocked
                return trial
            given, decision = (given, decision) if decision else next_decision(given)
            if not trial.operations:
                trial.accepted_before = given.journal.accepted
            if isinstance(decision, Wait):
                return trial
            if isinstance(decision, Intent) and self._is_first_creation(given):
                created = given.with_journal(self._perform(given, decision))
                if not given.is_binding:  # For its bindings to find.
                    self.store.put(with_status(created, Health(Progress.DONE, "", "", ready=True)))
                trial.blocked = None
                return trial
            if not isinstance(decision, Health):
                journal = (
                    decision if isinstance(decision, Journal) else self._perform(given, decision)
                )
                continue
            if decision.reason in rollouts.REASONS and (rolled := _rolled_out(given.journal)):
                journal, trial.awaits_consumers = rolled, True
                continue
            if isinstance(decision.blocked, Delay):
                journal, trial.awaited = given.journal, decision.blocked.awaited
                self._undelayed.add(key)
                continue
            trial.blocked = decision.blocked
            journal = given.journal if given.journal != current else journal
            if journal or health_of(obj).reason != decision.reason:
                self.store.put(obj := with_status(given, decision))
            if decision.until and decision.progress is not Progress.DONE:
                now = decision.until
            elif not (decision.blocked and (self._confirm(obj, now) or self._finish_others(obj))):
                return trial
        return trial  # A trial that does not end must not stop the sync.

    def edited_secret_of(self, obj: Json) -> str:
        """The name of a Secret in its `parametersFrom` that the same commit changes."""
        namespace, edited = key_of(obj).namespace, self._context.edited_secrets
        return next((n for n, key in sources_of(spec_of(obj)) if (namespace, n, key) in edited), "")

    def _is_first_creation(self, given: ReconcileInput) -> bool:
        """Nothing can follow it, so a large sync is spared a third of its decisions."""
        return (given.key, given.external_id) in self._minted and not given.journal.requests

    def _perform(self, given: ReconcileInput, step: Step | Intent) -> Journal:
        match step:
            case Intent(recorded, operation):
                self.trials[given.key].operations += (operation.verb,)
                return self._succeeded(recorded)
            case Query(probes=id_) if id_:
                self._evidence[given.key][id_] = MintEvidence.NONE
            case Query():
                return self._succeeded(given)
            case Write(obj, mints):
                self._mint(given.key, mints)
                self._write(obj)
            case WriteStatus(obj):
                self.store.put(obj)
            case Delete(obj):
                self._delete(obj)
            case Restart(workloads):
                self.trials[given.key].restarts = workloads
                return replace(given.journal, restart_for=None)
            case _:  # The only Read left is of an object that has vanished.
                self.store.remove(given.key)
        return given.journal

    def _delete(self, obj: Json) -> None:
        if not is_deleting(obj):
            now, generation = format_time(self._now), generation_of(obj) + 1
            obj = with_metadata(obj, deletionTimestamp=now, generation=generation)
        self._write(obj)

    def _write(self, obj: Json) -> None:
        key, old = key_of(obj), self.store.get(key_of(obj))
        if old is None or spec_of(old) != spec_of(obj):
            obj = with_metadata(obj, generation=generation_of(old or obj) + 1)
        if not uid_of(obj):
            obj = with_metadata(obj, uid=next(self._ids), creationTimestamp=format_time(self._now))
        if old and "status" in old:
            obj = {**obj, "status": old["status"]}
        self.store.remove(key) if is_released(obj) else self.store.put(obj)

    def _succeeded(self, given: ReconcileInput) -> Journal:
        """No reply is made up, since transforms would fail on invented credentials."""
        operation = given.journal.operation
        assert operation
        self._minted.discard((given.key, operation.request.id))
        return outcomes.succeeded(given, operation, WrittenSecret("", "", given.now + _NEVER))

    def _mint(self, key: Key, id_: str) -> str:
        if id_:
            self._minted.add((key, id_))
            self._evidence[key][id_] = MintEvidence.MADE
        return id_

    def _confirm(self, obj: Json, now: datetime) -> bool:
        """The source is taken to confirm every deprovision that it has marked."""
        mark = deprovision_mark(obj) if confirmation.asks_for_confirmation(obj) else None
        if mark:
            self.store.put(with_mark(obj, replace(mark, confirmed=now)))
        return mark is not None

    def _context_for(self, obj: Json) -> Context:
        installation = self._context.installation
        if not installation.cluster_id:  # It cannot be read, which does not mean that it changed.
            told = (status_of(obj).get("externalProperties") or {}).get("context") or {}
            installation = replace(installation, cluster_id=told.get("clusterid", ""))
        return replace(self._context, installation=installation, new_id=next(self._ids))

    def _finish_others(self, obj: Json) -> bool:
        """Ends the operations of the instance and its bindings that this object waits for."""
        instance = self.store.get(instance_of(obj)) or obj
        term = indexes.operations_on(spec_of(instance).get("externalID", ""))
        others = [each for each in self.store.find(term) if key_of(each) != key_of(obj)]
        for other in others:
            given = ReconcileInput(other, read_journal(other), self._context, self._now)
            if (operation := given.journal.operation) and operation.phase is Stage.SENT:
                self.trials[given.key].operations += (operation.verb,)
            finished = given.with_journal(self._succeeded(given))
            self.store.put(with_status(finished, health_of(other)))
        return bool(others)

    def _assume_confirmed(self, key: Key) -> None:
        """A restored or adopted ID may be confirmed, with its data, before the deletion comes."""
        obj, trial = self.store.get(key), self.trials[key]
        with suppress(BlockedError):
            if obj and not is_deleting(obj):
                journal, operations = read_journal(obj), trial.operations
                has_failed = journal.minted and journal.setbacks
                if not (journal.accepted or journal.operation or has_failed):
                    self.settle(key).operations = operations

    def _drop_bindings(self, instance: Json) -> None:
        held = indexes.bindings_held_on(spec_of(instance).get("externalID", ""))
        for term in (held, indexes.bindings_naming(key_of(instance))):
            for binding in self.store.find(term):
                self.settle(key_of(binding))
                self.store.remove(key_of(binding))


def _rolled_out(journal: Journal) -> Journal | None:
    """Every rollout is taken to end. None if no old credentials can be waiting for one."""
    leftovers = tuple(replace(each, replaced=None) for each in journal.leftovers)
    return replace(journal, leftovers=leftovers) if leftovers != journal.leftovers else None
