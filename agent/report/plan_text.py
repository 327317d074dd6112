"""A plan as text for a terminal."""

from collections.abc import Iterator

from agent.model.plans import Plan
from agent.report.plain import plain
from agent.report.problems import problem_text


def plan_lines(plan: Plan) -> Iterator[str]:
    for change in plan.changes:
        calls = ", ".join(change.operations) or "no broker call"
        yield plain(f"{change.action} {change.key}: {calls}{' (held)' if change.hold else ''}")
    yield from map(problem_text, plan.problems)
    yield from (plain(f"held: {hold.cause}. {hold.remedy}") for hold in plan.open_holds)
    yield f"{len(plan.changes)} change(s)." if plan.changes else "No changes."
