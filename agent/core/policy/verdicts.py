"""The ways in which a policy says no."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Final

from agent.core.schema.policy_flaws import flaws_in
from agent.core.schema.violations import Violation
from agent.model.declarations import FieldPath, field_name
from agent.model.health import BlockedError, Progress
from agent.model.memo import once_per_object
from agent.model.objects import Json, key_of, spec_of

BREACH: Final = "PolicyViolation"
OVER_LIMIT: Final = "LimitExceeded"
FLAWED: Final = "InvalidPolicy"
UNREADABLE: Final = "PoliciesUnreadable"
OUTSIDE_WINDOW: Final = "OutsideWindow"
AWAITING_WAVE: Final = "AwaitingUpgradeWave"


class Refusal(BlockedError):
    """It lasts until the object, the policy or what the namespace has is changed."""

    def __init__(self, reason: str, violations: Sequence[Violation]) -> None:
        self.violations = violations  # Their paths start at the object.
        super().__init__(reason, ". ".join(map(_with_field, violations)))


class Delay(BlockedError):
    """It ends by itself, or with `brokersync override`."""

    def __init__(
        self, reason: str, awaited: str, until: datetime | None, policies: Sequence[str]
    ) -> None:
        super().__init__(reason, f"Waiting for {awaited}", Progress.WORKING)
        self.awaited, self.policies = awaited, policies
        self.change = ""  # What an override must name.
        self.health = replace(self.health, until=until)


def _with_field(violation: Violation) -> str:
    path, message, suggestion = violation
    field = f"{field_name(path[1:])}: " if path[:2] == ("spec", "parameters") else ""
    return field + message + (f"; {suggestion}" if suggestion else "")


def title_of(policy: Json) -> str:
    return titled([key_of(policy).name])


def titled(policy_names: Iterable[str]) -> str:
    return "ServicePolicy " + " and ".join(f"`{name}`" for name in policy_names)


def check_understood(policy: Json, part: FieldPath) -> None:
    """A rule that cannot be read may forbid anything that it is about."""
    for flaw in flaws_of(policy):
        if flaw.path[: len(part)] == part:
            advice = "have the administrator correct it"
            raise Refusal(FLAWED, [Violation((), flaw.message, advice)])


@once_per_object
def flaws_of(policy: Json) -> list[Violation]:
    """Paths start within the spec. The messages name the policy and the field."""
    unclear = f"{title_of(policy)} cannot be understood at"
    return [
        flaw._replace(message=f"{unclear} {field_name(('spec', *flaw.path))}: {flaw.message}")
        for flaw in flaws_in(spec_of(policy))
    ]
