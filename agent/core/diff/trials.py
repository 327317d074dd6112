"""Tries each change in the dry run, which names its operations or the error that stops it."""

from collections.abc import Collection, Container, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Final

from agent.core.catalog import offerings
from agent.core.catalog.entries import assumed_entries
from agent.core.catalog.offerings import Offering
from agent.core.cluster import indexes
from agent.core.cluster.conditions import health_of
from agent.core.cluster.journals import read_journal
from agent.core.cluster.relations import INSTANCE_PATH, instance_key
from agent.core.diff.choices import declared_choice
from agent.core.diff.given import DiffInput
from agent.core.ledger.records import origin_of, record_of
from agent.core.lifecycle.dry_run import DryRun, Trial
from agent.core.lifecycle.ordering import WAITS_FOR_ANOTHER
from agent.core.policy.choices import choice_of
from agent.core.policy.floors import check_move
from agent.core.policy.judge import Wanted, judge
from agent.core.policy.limits import has_limits
from agent.core.policy.origins import policies_of
from agent.core.policy.selection import policies_for
from agent.core.policy.verdicts import Refusal
from agent.core.text.wording import did_you_mean
from agent.model import kinds, names
from agent.model.changes import Action, Change
from agent.model.health import BlockedError, Progress
from agent.model.journal import Verb
from agent.model.objects import Json, Key, is_deleting, key_of, spec_of, with_annotations

_MOST_COMPARED: Final = 200


class Frozen(Exception):
    """A declaration depends on one that has an error."""

    def __init__(self, cause: Key) -> None:
        self.cause = cause


class Trials:
    """Takes brokers first, then instances, then bindings, so that each sees what it rests on."""

    def __init__(
        self,
        given: DiffInput,
        dry_run: DryRun,
        changes: Mapping[Key, Change],
        frozen: Container[Key],
        leaving: Collection[Key],
    ) -> None:
        """`changes` and `frozen` grow as the planner goes on."""
        self._given, self._dry_run, self._store = given, dry_run, dry_run.store
        self._changes, self._frozen, self._leaving = changes, frozen, leaving
        self._assumed: dict[Key, Key] = {}  # Plans that no catalog lists yet, and their brokers.
        self._counted: set[str] = set()  # Namespaces whose earlier work the dry run has finished.
        self._refused: set[Key] = set()  # Running instances, whose edit a policy refuses.

    def tried(self, change: Change) -> Change:
        """Raises BlockedError or Frozen."""
        assert change.after
        if change.key.kind == kinds.INSTANCE.name:
            return self._instance(change, change.after)
        if change.key.kind == kinds.BINDING.name:
            return self._binding(change, change.after)
        if change.before:
            self._store.put(change.after)  # A broker's annotations shape the calls to it.
        return change

    def may_get_room(self, change: Change) -> bool:
        """Whether it is a new instance in a namespace that another one is leaving."""
        return change.action is Action.CREATE and change.key.namespace in self._being_left

    @cached_property
    def _being_left(self) -> set[str]:
        return {key.namespace for key in self._leaving if key.kind == kinds.INSTANCE.name}

    def waiting_for_room(self, change: Change) -> Change:
        assert change.after
        plan = offerings.resolve(change.after, None, self._store).plan
        waits_for = "room under its namespace's limits"
        operations = (Verb.PROVISION,)
        return replace(
            change, operations=operations, plan_after=plan, waits_for=waits_for, blocked=True
        )

    def _count_earlier_work(self, namespace: str) -> None:
        """What an earlier commit has asked for comes first under a limit."""
        if namespace in self._counted:
            return
        self._counted.add(namespace)
        if has_limits(policies_for(namespace, self._store)):
            edited = {each.key for each in self._given.inventory.changed}
            for obj in self._given.view.find(indexes.instances_in(namespace)):
                key, is_done = key_of(obj), health_of(obj).progress is Progress.DONE
                if key.namespace and not (is_done or is_deleting(obj) or key in edited):
                    self._dry_run.settle(key)

    def _instance(self, change: Change, wanted: Json) -> Change:
        self._count_earlier_work(change.key.namespace)
        trial = self._dry_run.apply(wanted)
        live = self._given.view.get(change.key)
        if isinstance(trial.blocked, Refusal) and live and read_journal(live).accepted:
            self._refused.add(change.key)
            self._store.put(live)  # Its bindings go on with what it is now.
        is_unknown = trial.blocked and trial.blocked.reason in (
            offerings.NO_CLASS,
            offerings.NO_PLAN,
        )
        if is_unknown and (broker := self._unpublished_broker(wanted)):
            existing = read_journal(self._store.get(change.key) or wanted).accepted
            for entry in assumed_entries(wanted, existing, broker, self._store):
                self._assumed[key_of(entry)] = broker
                self._store.put(entry)
            trial = self._dry_run.settle(change.key)
        _raise_error_in(trial)
        obj = self._store.get(change.key) or wanted
        offering = offerings.resolve(obj, read_journal(obj).accepted, self._store)
        change = replace(change, operations=trial.operations)
        if awaited := self._assumed.get(key_of(offering.plan)):
            self._check_not_frozen(awaited)
            waits_for = f"the catalog of {awaited}, against which it is then checked"
            return replace(change, waits_for=waits_for)
        held = trial.accepted_before
        before = offerings.offering_behind(held, self._store) if held else None
        try:
            self._check_offering(change, before, offering)
        except BlockedError:  # It is not written, so it must take no room under a limit.
            self._store.put(live) if live else self._store.remove(change.key)
            raise
        return replace(
            change,
            after=offerings.with_references(wanted, offering),
            plan_before=before.plan if before else None,
            plan_after=offering.plan,
        )

    def _check_offering(self, change: Change, before: Offering | None, after: Offering) -> None:
        assert change.after
        self._check_not_frozen(broker := key_of(after.broker))
        if broker in self._leaving and Verb.PROVISION in change.operations:
            path = ("spec", offerings.selector_of(change.after).class_field)
            raise BlockedError(
                offerings.NO_CLASS, f"its broker, {broker}, is being removed", path=path
            )
        if not before or before.plan_id != after.plan_id:
            wanted = Wanted(change.after, change.key.namespace, choice=choice_of(after))
            judge(wanted, self._store, self._given.now, policies=(), grants=self._given.trust)
        if change.action is Action.MOVE:
            self._check_move(change, self._store.get(change.key) or change.after)

    def _check_move(self, change: Change, moved: Json) -> None:
        """It needs no call, and yet it may come under other policies."""
        live, new = self._given.view, change.key.namespace
        record = record_of(spec_of(moved)["externalID"], live) or {}
        old = (
            key_of(change.before).namespace if change.before else origin_of(record).get("namespace")
        )
        if old and old != new:
            check_move(
                old, policies_of(change.before or record, live), policies_for(new, self._store)
            )
            wanted = Wanted(moved, new, choice=declared_choice(moved, self._store))
            judge(wanted, self._store, self._given.now, besides=self._dry_run.besides)

    def _check_not_frozen(self, broker: Key) -> None:
        if broker in self._frozen:
            raise Frozen(broker)

    def _unpublished_broker(self, instance: Json) -> Key | None:
        """A declared broker whose catalog may yet bring what the instance names."""
        namespace = offerings.selector_of(instance).namespace
        kind = kinds.BROKER if namespace else kinds.CLUSTER_BROKER
        for key in self._declared.get((kind.name, namespace), ()):
            live = self._given.view.get(key)
            fetched = live is not None and health_of(live).progress is Progress.DONE
            if key in self._changes or key in self._frozen or not fetched:
                return key
        return None

    @cached_property
    def _declared(self) -> dict[tuple[str, str], list[Key]]:
        """By kind and namespace."""
        groups: dict[tuple[str, str], list[Key]] = {}
        for key in (*self._given.declarations.valid, *sorted(self._given.declarations.frozen)):
            groups.setdefault((key.kind, key.namespace), []).append(key)
        return groups

    def _binding(self, change: Change, wanted: Json) -> Change:
        instance = instance_key(wanted)
        if instance in self._frozen and instance not in self._refused:
            self._check_beside_bad_instance(wanted, instance)
            raise Frozen(instance)
        if instance in self._leaving:
            message = f"{instance} is being removed"
            advice = "remove this binding too, or point it at another instance"
            raise BlockedError("InstanceLeaving", message, path=INSTANCE_PATH, suggestion=advice)
        its_change = self._changes.get(instance)
        if its_change and its_change.waits_for:
            change = replace(change, waits_for=str(instance))
        if not (its_change or instance in self._refused):
            self._check_exists(instance)
            self._dry_run.settle(instance)  # It may still have work under way.
        _raise_error_in(trial := self._dry_run.apply(wanted))
        return replace(change, operations=trial.operations)

    def _check_exists(self, instance: Key) -> None:
        if self._given.view.get(instance) is None:
            near = self._declared.get((instance.kind, instance.namespace), [])[:_MOST_COMPARED]
            advice = did_you_mean(instance.name, (each.name for each in near)) or "declare it"
            message = f"there is no {instance}"
            raise BlockedError("NoInstance", message, path=INSTANCE_PATH, suggestion=advice)

    def _check_beside_bad_instance(self, binding: Json, instance: Key) -> None:
        """Whatever is wrong with the instance, its plan may tell what is wrong with the binding."""
        tried = self._store.get(instance) if instance in self._dry_run.trials else None
        unchecked = tried and with_annotations(tried, {names.VALIDATE: "false"})
        if unchecked and not self._dry_run.apply(unchecked).blocked:
            _raise_error_in(self._dry_run.apply(binding))


def _raise_error_in(trial: Trial) -> None:
    """Waiting is no error of the declaration's."""
    if (blocked := trial.blocked) is None or blocked.reason in WAITS_FOR_ANOTHER:
        return
    if blocked.health.progress is not Progress.WORKING:
        raise blocked
