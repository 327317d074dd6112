"""What ServicePolicies add to a change set, beyond the refusals that the dry run meets."""

from collections.abc import Container, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Final

from agent.core.cluster import indexes
from agent.core.cluster.journals import accepted_id
from agent.core.cluster.store import View
from agent.core.diff.applies import problems_from
from agent.core.diff.choices import declared_choice
from agent.core.diff.given import DiffInput
from agent.core.lifecycle.dry_run import DryRun
from agent.core.policy.floors import deadline_of, deletion_floor, shortest_grace
from agent.core.policy.judge import Wanted, judge
from agent.core.policy.selection import policies_for, without
from agent.core.policy.verdicts import FLAWED, Refusal, flaws_of
from agent.core.policy.windows import opening
from agent.model import kinds
from agent.model.changes import Change
from agent.model.declarations import Problem, Severity
from agent.model.journal import Verb
from agent.model.marks import bin_mark
from agent.model.objects import Json, Key, is_deleting, key_of
from agent.model.supporting import POLICY

_LONGER_THAN_ANY: Final = timedelta.max


def with_delays(changes: list[Change], dry_run: DryRun) -> Iterator[Change]:
    """Their objects are written all the same, and the lifecycle does the waiting."""
    for change in changes:
        trial = dry_run.trials.get(change.key)
        if trial and trial.awaited and change.operations and not (change.hold or change.undo_until):
            awaited = ", and for ".join(filter(None, (change.waits_for, trial.awaited)))
            change = replace(change, waits_for=awaited)
        yield change


def standing_breaches(given: DiffInput, coming: View, covered: Container[Key]) -> Iterator[Problem]:
    """What runs is left alone, but a reviewer should know that it could not be made again."""
    unchanged = given.unchanged() if coming.find(indexes.of_kind(kinds.POLICY)) else ()
    for declaration, obj in unchanged:
        key = declaration.key
        if key.kind != kinds.INSTANCE.name or key in covered or not accepted_id(obj):
            continue
        try:
            choice = declared_choice(obj, coming)
            policies = [without(each, "limits") for each in policies_for(key.namespace, coming)]
            judge(Wanted(obj, key.namespace, choice=choice), coming, given.now, policies=policies)
        except Refusal as refusal:
            for each in problems_from(declaration, refusal) if refusal.reason != FLAWED else ():
                yield replace(each, severity=Severity.WARNING, suggestion="it runs on as it is")


def policy_flaws(given: DiffInput, coming: View) -> Iterator[Problem]:
    """Nothing else checks a policy that was applied with kubectl, until it stalls an instance."""
    policies = coming.find(indexes.of_kind(kinds.POLICY)) if given.trust.is_administrator else []
    for policy in sorted(policies, key=key_of):
        for _, message, advice in flaws_of(policy):
            yield Problem(Severity.WARNING, "", 0, message, "", advice)


def policies_around(namespace: str, live: View, coming: View) -> list[Json]:
    """A removal is bound by the policies before its commit, and by those after it."""
    return [*policies_for(namespace, live), *policies_for(namespace, coming)]


def grace_around(namespace: str, live: View, coming: View, now: datetime) -> timedelta:
    """A window that the commit takes away lives on in the deadline. Raises Refusal."""
    before, after = policies_for(namespace, live), policies_for(namespace, coming)
    grace = shortest_grace([*before, *after])
    old, new = (opening(each, Verb.DEPROVISION, now + grace).at for each in (before, after))
    return old - now if old > new else grace


def after_the_removals(changes: list[Change], given: DiffInput, coming: View) -> Iterator[Change]:
    """A policy is loosened only once each removal that it binds has its terms on record."""
    live, waiting = given.view, dict[Key, Key]()
    bound = given.inventory.undeclared if live.find(indexes.of_kind(kinds.POLICY)) else ()
    for obj in bound:
        key = key_of(obj)
        if key.kind != kinds.INSTANCE.name or is_deleting(obj):
            continue
        before, after = policies_for(key.namespace, live), policies_for(key.namespace, coming)
        is_on_record = bin_mark(obj) and not deletion_floor(before).reason
        terms = zip(_terms(before, given.now), _terms(after, given.now), strict=True)
        if not is_on_record and any(old > new for old, new in terms):
            causes = [Key(POLICY, "", key_of(each).name) for each in before]
            waiting |= dict.fromkeys((*causes, Key(kinds.NAMESPACE.name, "", key.namespace)), key)
    for change in changes:
        if change.writes and change.key in waiting:
            awaited = f"{waiting[change.key]}, which it still binds, to go or be declared again"
            change = replace(change, writes=(), waits_for=awaited)
        yield change


def _terms(policies: list[Json], now: datetime) -> tuple[float, float]:
    """How strictly the data is kept, and for how many seconds."""
    try:
        delay = deadline_of(policies, now).at - now
    except Refusal:
        delay = _LONGER_THAN_ANY
    return deletion_floor(policies).policy, delay.total_seconds()
