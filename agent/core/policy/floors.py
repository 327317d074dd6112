"""The least care with which the policies have an instance removed."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Final, NamedTuple

from agent.core.cluster.store import View
from agent.core.policy.deletion import policy_named
from agent.core.policy.selection import are_unseen
from agent.core.policy.verdicts import BREACH, UNREADABLE, Refusal, check_understood, title_of
from agent.core.policy.windows import Opening, opening
from agent.core.schema.violations import Violation
from agent.model.journal import Verb
from agent.model.objects import Json, key_of, spec_of
from agent.model.sources import DeletionPolicy
from agent.model.times import parse_duration

RIGHTS_ADVICE: Final = "let its role get, list and watch servicepolicies.brokersync.dev"


class Floor(NamedTuple):
    policy: DeletionPolicy = DeletionPolicy.DELETE
    reason: str = ""  # Empty unless it keeps the data.


def deletion_floor(policies: Iterable[Json]) -> Floor:
    floors = [Floor()]
    for policy in policies:
        word = _rule(policy).get("policy", "")
        if (named := policy_named(word, DeletionPolicy.DELETE)) is not DeletionPolicy.DELETE:
            floors.append(Floor(named, f"{title_of(policy)} sets the deletion policy `{word}`"))
    return max(floors)


def shortest_grace(policies: Iterable[Json]) -> timedelta:
    """Raises Refusal."""
    periods = [timedelta()]
    for policy in policies:
        check_understood(policy, ("deletion",))
        periods.append(parse_duration(_rule(policy).get("grace", "0")))
    return max(periods)


def end_of_grace(policies: Sequence[Json], began: datetime) -> Opening:
    """With the policies that ask for the longest period. Raises Refusal."""
    grace = shortest_grace(policies)
    longest = (key_of(each).name for each in policies if grace and shortest_grace([each]) == grace)
    return Opening(began + grace, tuple(longest))


def deadline_of(policies: Sequence[Json], removed: datetime) -> Opening:
    """The end of the grace period, or the first window after it. Raises Refusal."""
    end = end_of_grace(policies, removed)
    window = opening(policies, Verb.DEPROVISION, end.at)
    return window._replace(policies=tuple(sorted({*end.policies, *window.policies})))


def check_unprotected(policies: Iterable[Json]) -> None:
    """What is retained may be destroyed on request, but not what is protected."""
    if (floor := deletion_floor(policies)).policy is DeletionPolicy.PROTECT:
        advice = "to destroy it, an administrator must change that policy first"
        raise Refusal(BREACH, [Violation((), floor.reason, advice)])


def check_move(home: str, before: Sequence[Json], after: Sequence[Json]) -> None:
    """Otherwise a move out of `home`, and then a removal, would get round its policies."""
    for policy in before:
        is_weaker = deletion_floor(after).policy < deletion_floor([policy]).policy
        if is_weaker or shortest_grace(after) < shortest_grace([policy]):
            message = f"{title_of(policy)} keeps its data more strictly in `{home}` than any here"
            advice = "leave it there, or have the administrator make the deletion rules match"
            raise Refusal(BREACH, [Violation((), message, advice)])


def check_seen(view: View) -> None:
    """Before anything is destroyed: a policy that cannot be seen may forbid it."""
    if are_unseen(view):
        message = "the agent may not list ServicePolicies, so it destroys nothing"
        raise Refusal(UNREADABLE, [Violation((), message, RIGHTS_ADVICE)])


def _rule(policy: Json) -> Json:
    return spec_of(policy).get("deletion") or {}
