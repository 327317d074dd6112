"""The plans and the parameters that a policy allows. What an instance already has, it keeps."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from agent.core.catalog.offerings import Offering
from agent.core.catalog.prices import Amounts, monthly_cost
from agent.core.policy.verdicts import check_understood, title_of
from agent.core.schema.parameters import check_parameters
from agent.core.schema.violations import Violation
from agent.core.text.wording import some
from agent.model.declarations import FieldPath
from agent.model.objects import Json, spec_of


@dataclass(frozen=True, slots=True)
class Choice:
    """What an instance is, or is to be."""

    plan: str  # As CLASS/PLAN.
    monthly: Amounts | None = None
    parameters: Json = field(default_factory=dict, repr=False)
    secret_keys: Collection[str] = ()
    is_partial: bool = False  # Further parameters come from Secrets that cannot be seen.


def choice_of(offering: Offering) -> Choice:
    return Choice(f"{offering.class_name}/{offering.plan_name}", monthly_cost(offering.plan))


def is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def plan_breaches(policy: Json, wanted: Choice, path: FieldPath) -> Iterator[Violation]:
    allowed = spec_of(policy).get("plans")
    if allowed is not None and not is_among(wanted.plan, allowed):
        advice = f"it allows {some([f'`{each}`' for each in allowed], 12) if allowed else 'none'}"
        yield Violation(path, f"{title_of(policy)} does not allow the plan `{wanted.plan}`", advice)


def parameter_breaches(
    policy: Json, wanted: Choice, current: Choice | None, changed: Collection[str]
) -> Iterator[Violation]:
    """Raises Refusal."""
    for at, rule in enumerate(spec_of(policy).get("parameters") or ()):
        check_understood(policy, ("parameters", at, "plans"))
        patterns = rule.get("plans", ["*"])
        if not is_among(wanted.plan, patterns):
            continue
        check_understood(policy, ("parameters", at))
        found = _violations(rule["schema"], wanted)
        if found and current and is_among(current.plan, patterns):
            earlier = _violations(rule["schema"], current)
            found = [each for each in found if _is_new(each, earlier, wanted, changed)]
        own_words = f"{rule['message'].strip().rstrip('.')}: " if rule.get("message") else ""
        for path, message, advice in found:
            text = f"{title_of(policy)}: {own_words}{message}"
            yield Violation(("spec", "parameters", *path), text, advice)


def _violations(schema: Json, choice: Choice) -> list[Violation]:
    values, secret = choice.parameters, choice.secret_keys
    return check_parameters(
        schema, values, secret_keys=secret, partial=choice.is_partial, strict=True
    )


def _is_new(
    violation: Violation, earlier: list[Violation], wanted: Choice, changed: Collection[str]
) -> bool:
    """Of a secret value, nothing is known but whether it has changed."""
    name = violation.path[0] if violation.path else None
    return name in changed or not (name in wanted.secret_keys or violation in earlier)
