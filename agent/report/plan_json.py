"""A plan as JSON."""

from agent.model.objects import Json
from agent.model.plans import Change, Hold, Plan
from agent.report.problems import problem_json


def plan_json(plan: Plan) -> Json:
    return {
        "revision": plan.revision,
        "changes": [change_json(change) for change in plan.changes],
        "problems": [problem_json(problem) for problem in plan.problems],
        "holds": [hold_json(hold) for hold in plan.open_holds],
    }


def change_json(change: Change) -> Json:
    return {
        **change.key._asdict(),
        "file": change.file,
        "line": change.line,
        "action": change.action.value,
        "operations": [verb.value for verb in change.operations],
        "hold": change.hold,
        "waitsFor": change.waits_for,
        "drift": change.drift,
        "notes": list(change.notes),
    }


def hold_json(hold: Hold) -> Json:
    return {
        "id": hold.id,
        "reason": hold.reason.value,
        "message": f"{hold.cause}. {hold.remedy}",
        "leaving": [key._asdict() for key, _ in hold.leaving],
        "arriving": [key._asdict() for key in hold.arriving],
    }
