"""One planner for `diff` and `sync`: what differs, which calls that takes, and what must wait."""

from collections.abc import Iterator
from dataclasses import replace

from agent.core import indexes
from agent.core.conditions import standing_of
from agent.core.lifecycle.forecast import forecast, forecast_removal, is_let_go
from agent.core.lifecycle.relatives import instance_key
from agent.core.source.arrivals import Arrivals, plan_arrivals
from agent.core.source.departures import Departures, plan_departures
from agent.core.source.holds import find_holds, renames, stored_holds
from agent.core.source.scene import Scene
from agent.core.source.survey import Survey
from agent.model import kinds
from agent.model.declarations import Problem, Severity
from agent.model.objects import Json, Key, is_deleting, is_released, key_of, status_of
from agent.model.plans import Action, Change, Hold, Plan
from agent.model.standings import Obstacle, Progress

_BROKERS = {kind.name for kind in kinds.BROKERS}


def plan(scene: Scene, survey: Survey, *, with_unfinished: bool = False) -> Plan:
    """`with_unfinished` adds the calls that are still to come for objects that match Git."""
    reading = scene.reading
    leaving = survey.leaving if reading.complete else _surely_removed(scene, survey)
    arrivals = plan_arrivals(scene, survey.changed, {key_of(obj) for obj in leaving})
    if reading.complete:
        departures = plan_departures(scene, leaving, arrivals) if leaving else Departures()
        holds = _holds(scene, survey, arrivals, departures)
        changes = _guarded(scene, arrivals, departures, holds)
    else:
        departures, holds = _nothing_pruned(survey), stored_holds(scene.stored)
        changes = _without_probable_renames(arrivals, leaving, holds)
    if with_unfinished:
        planned = {change.key for change in changes} | arrivals.frozen
        changes += _unfinished(scene, survey, arrivals, planned)
    problems = (*reading.problems, *arrivals.problems, *departures.problems)
    return Plan(
        scene.source.key,
        scene.snapshot.revision,
        tuple(changes),
        tuple(sorted(problems, key=lambda problem: (problem.file, problem.line))),
        tuple(holds),
        tuple(arrivals.claims),
        reading.complete,
    )


def _surely_removed(scene: Scene, survey: Survey) -> list[Json]:
    """Of the missing declarations, those whose last file is not one that has a problem now."""
    troubled = {problem.file for problem in scene.reading.problems}
    traces = ((obj, scene.snapshot.traces.get(key_of(obj))) for obj in survey.leaving)
    return [
        obj for obj, trace in traces if trace and trace.last and trace.last.file not in troubled
    ]


def _nothing_pruned(survey: Survey) -> Departures:
    count = sum(not is_deleting(obj) for obj in survey.leaving)
    message = f"nothing is pruned until the source can be read in full ({count} object(s) are kept)"
    return Departures(problems=[Problem(Severity.WARNING, "", 0, message)] if count else [])


def _without_probable_renames(
    arrivals: Arrivals, leaving: list[Json], holds: list[Hold]
) -> list[Change]:
    waiting = {new for _, new in renames(leaving, arrivals.changes.values())}
    waiting.update(key for hold in holds if not hold.approved for key in hold.arriving)
    waits_for = "the source to be readable, since it may be a rename"
    return [
        replace(change, writes=(), waits_for=waits_for) if _family(change) in waiting else change
        for change in arrivals.changes.values()
    ]


def _family(change: Change) -> Key:
    """The instance whose fate a change shares."""
    obj = change.after or change.before
    return instance_key(obj) if obj and change.key.kind == kinds.BINDING.name else change.key


def _holds(scene: Scene, survey: Survey, arrivals: Arrivals, departures: Departures) -> list[Hold]:
    deletions = {
        key: change
        for key, change in departures.changes.items()
        if change.action in (Action.DELETE, Action.RETAIN) and key not in arrivals.moves
    }
    # A protected instance is not deleted, but what looks like its new name must wait all the same.
    for key in departures.kept & {key_of(obj) for obj in survey.leaving}:
        obj = scene.view.get(key)
        if obj and key not in departures.changes and renames([obj], arrivals.changes.values()):
            deletions[key] = Change(key, Action.RETAIN, before=obj)
    return find_holds(scene, deletions, arrivals.changes.values(), survey.owned)


def _guarded(
    scene: Scene, arrivals: Arrivals, departures: Departures, holds: list[Hold]
) -> list[Change]:
    held = {
        key: hold.id
        for hold in holds
        if not hold.approved
        for key in (*(key for key, _ in hold.leaving), *hold.arriving)
    }
    staying = departures.kept | arrivals.frozen
    changes = {}
    for key, change in (arrivals.changes | departures.changes).items():
        family = _family(change)
        if change.action is Action.DELETE and family != key and family in staying:
            message = f"{key} is kept for as long as {family} is"
            departures.problems.append(_warning(change, message))
        elif hold := held.get(key) or held.get(family):
            changes[key] = replace(change, hold=hold, writes=(), waits_for="", until=None)
        else:
            changes[key] = change
    return list(_brokers_last(scene, changes, departures))


def _brokers_last(
    scene: Scene, changes: dict[Key, Change], departures: Departures
) -> Iterator[Change]:
    """A broker goes only after all that it holds, and stays with anything that stays."""
    for key, change in changes.items():
        if key.kind not in _BROKERS or change.action is not Action.DELETE or change.hold:
            yield change
            continue
        users = scene.view.find(indexes.users_of(key)) + scene.view.find(indexes.not_taken_over())
        fates = {key_of(user): changes.get(key_of(user)) for user in users if not is_deleting(user)}
        staying = [k for k, fate in fates.items() if not fate or fate.action is not Action.DELETE]
        hold = next((fate.hold for fate in fates.values() if fate and fate.hold), "")
        if staying:
            message = f"{key} is kept for {min(staying)}" + (" and others" * (len(staying) > 1))
            departures.problems.append(_warning(change, message))
        elif hold:
            yield replace(change, writes=(), hold=hold)
        else:
            yield replace(change, writes=(), waits_for="its instances to go") if users else change


def _warning(change: Change, message: str) -> Problem:
    return Problem(Severity.WARNING, change.file, change.line, message, key=change.key)


def _unfinished(
    scene: Scene, survey: Survey, arrivals: Arrivals, planned: set[Key]
) -> list[Change]:
    context = replace(scene.context, view=arrivals.future)
    changes = []
    for obj in sorted(survey.owned, key=lambda each: each["kind"] == kinds.BINDING.name):
        key, standing = key_of(obj), standing_of(obj)
        if key in planned or key.kind in _BROKERS or is_released(obj):
            continue
        try:
            if is_deleting(obj):
                let_go = is_let_go(obj, context, scene.now)
                verbs = () if let_go else forecast_removal(obj, context, scene.now)
            else:
                outlook = forecast(obj, context, scene.now)
                verbs = outlook.verbs
                if standing.progress is not Progress.DONE:
                    arrivals.future.put(outlook.obj)
        except Obstacle:
            verbs = ()
        declaration = scene.reading.declarations.get(key)
        file, line = (declaration.file, declaration.line) if declaration else ("", 0)
        change = Change(key, Action.RESUME, verbs, file, line, obj, obj)
        if verbs or status_of(obj).get("currentOperation"):
            notes = () if standing.progress is Progress.DONE else (f"{standing.message}.",)
            changes.append(replace(change, notes=notes))
        elif standing.progress in (Progress.STALLED, Progress.FAILED):
            arrivals.problems.append(_warning(change, f"{key} is stalled: {standing.message}"))
    return changes
