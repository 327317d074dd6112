"""When a removed instance is destroyed: after its bindings, its grace period and a fresh fetch."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from agent.core.catalog.offerings import selector_of
from agent.core.cluster import indexes
from agent.core.cluster.ownership import owner_of
from agent.core.cluster.store import View
from agent.core.diff.given import DiffInput
from agent.core.diff.marks import mark_writes
from agent.core.diff.policies import grace_around, policies_around
from agent.core.lifecycle.confirmation import asks_for_confirmation
from agent.core.policy.deletion import grace_of
from agent.core.policy.floors import check_seen, shortest_grace
from agent.core.policy.grace import first_mark, lengthened, put_off, running
from agent.core.policy.overrides import STATUS_FIELD
from agent.core.prune.renames import with_traits
from agent.core.text.wording import some
from agent.model.changes import Change
from agent.model.declarations import Problem, Severity
from agent.model.marks import Deprovision, bin_mark, deprovision_mark, is_requested_early, with_mark
from agent.model.objects import Json, Key, is_deleting, key_of, spec_of, status_of
from agent.model.steps import Delete, WriteStatus
from agent.model.times import format_time


class Deprovisions:
    def __init__(self, given: DiffInput, coming: View) -> None:
        self._given, self._coming = given, coming

    def least_grace(self, obj: Json) -> timedelta:
        """Raises Refusal."""
        given, namespace = self._given, key_of(obj).namespace
        if not given.for_diff:  # A diff decides nothing, and says what it cannot see.
            check_seen(given.view)
        views = (given.view, self._coming)
        if deprovision_mark(obj):
            return shortest_grace(policies_around(namespace, *views))
        return grace_around(namespace, *views, given.revision.fetched or given.now)

    def timed(self, change: Change, obj: Json, grace: timedelta) -> Change:
        given = self._given
        change = replace(change, plan_before=self._plan_of(obj))
        seen, removal = given.revision.fetched or given.now, given.revision.removals.get(change.key)
        bindings = given.view.find(indexes.bindings_naming(change.key))
        mark = self._mark(obj, seen, grace, bindings)
        begun = running(mark, seen)  # Bindings that take their time make it end later.
        if is_requested_early(obj, mark) and not is_deleting(obj):
            earliest = max(seen, (begun.grace_began or seen) + self.least_grace(obj))
            begun = replace(begun, delete_after=min(begun.delete_after, earliest))
        until = None if is_deleting(obj) or begun.is_due(seen) else begun.delete_after
        in_bin = bool(mark.period and bin_mark(obj) and given.revision.is_proved(obj))
        change = replace(change, undo_until=until, in_bin=in_bin)
        marking = mark_writes(obj, with_traits(mark, obj, removal, bindings)) if until else ()
        confirming = WriteStatus(with_mark(obj, replace(begun, confirmed=given.now)))
        if is_deleting(obj):
            change = replace(change, writes=(confirming,) if asks_for_confirmation(obj) else ())
        elif bindings:
            listed = ", ".join(sorted(key_of(each).name for each in bindings)[:10])
            change = replace(change, waits_for=f"its bindings to go ({listed})", writes=marking)
        elif until:
            waits_for = f"its grace period to end at {format_time(until)}; a revert keeps it"
            change = replace(change, waits_for=waits_for, until=until, writes=marking)
        else:
            change = replace(change, writes=(confirming, Delete(obj)))
        return change

    def lingering_bindings(self, change: Change) -> Iterator[Problem]:
        """Outside the recycle bin, nothing on the instance shows that it has been removed."""
        bindings = self._given.view.find(indexes.bindings_naming(change.key))
        lingering = sorted(key_of(each).name for each in bindings if _lingers(each))
        if lingering and not change.undo_until:
            message = f"{change.key} is kept until its bindings have gone ({some(lingering)})"
            advice = "then its data is destroyed. To keep it, declare it again"
            yield Problem(
                Severity.WARNING, change.file, change.line, message, "", advice, change.key
            )

    def _mark(
        self, obj: Json, seen: datetime, grace: timedelta, bindings: list[Json]
    ) -> Deprovision:
        revision = self._given.revision
        removal = revision.removals.get(key_of(obj))
        mark = revision.standing_mark(obj) or first_mark(seen, grace, deprovision_mark(obj))
        mark = replace(mark, is_proved=True, author=(removal and removal.author) or mark.author)
        if is_deleting(obj):
            return mark
        if (grace_of(obj) or self.least_grace(obj)) and not (mark.grace_began or mark.put_off):
            mark = replace(mark, grace_began=seen)  # An older mark has no beginning.
        return lengthened(put_off(mark) if bindings else running(mark, seen), grace)

    def _plan_of(self, instance: Json) -> Json | None:
        selector = selector_of(instance)
        name = (spec_of(instance).get(selector.scope.plan_ref) or {}).get("name", "")
        return self._given.view.get(Key(selector.scope.plan_kind.name, selector.namespace, name))


def _lingers(binding: Json) -> bool:
    """It waits for a window, or was made by hand."""
    return STATUS_FIELD in status_of(binding) or not (owner_of(binding) or is_deleting(binding))
