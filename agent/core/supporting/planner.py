"""Surrounds a plan with its supporting resources: they arrive first, and leave last."""

from collections.abc import Iterator
from dataclasses import replace

from agent.core.source.planner import plan
from agent.core.source.scene import Scene
from agent.core.source.survey import Survey
from agent.core.store import Overlay
from agent.core.supporting.arrivals import Arrivals
from agent.core.supporting.departures import Departures
from agent.core.supporting.documents import named_documents
from agent.core.supporting.ripples import with_ripples
from agent.core.supporting.sighting import Sighting
from agent.model import kinds
from agent.model.declarations import Problem, Severity
from agent.model.plans import Plan


def plan_all(
    scene: Scene, survey: Survey, sighting: Sighting | None, *, for_diff: bool = False
) -> Plan:
    """The survey must have been through `with_removals`."""
    if sighting is None:
        return plan(scene, survey, with_unfinished=for_diff)
    arrivals = Arrivals(scene, sighting, read_only=for_diff)
    guarded = plan(_prepared(scene, sighting, arrivals), survey, with_unfinished=for_diff)
    departures = Departures(scene, sighting, guarded)
    ours = (change for change in guarded.changes if change.key not in sighting.live)
    changes = [*arrivals.changes.values(), *ours, *departures.changes]
    problems = [*guarded.problems, *arrivals.problems, *departures.problems]
    if for_diff:
        changes = with_ripples({each.key: each for each in changes}, scene, sighting)
    else:
        problems += (
            Problem(Severity.WARNING, "", 0, f"no {kind} is watched or pruned: {error}")
            for kind, error in sighting.unlisted.items()
        )
    return replace(
        guarded,
        changes=tuple(changes),
        problems=tuple(sorted(problems, key=lambda problem: (problem.file, problem.line))),
        claims=tuple(sorted({*guarded.claims, *arrivals.claims})),
        unchecked=tuple(_blind_spots(sighting, arrivals)) if for_diff else (),
    )


def _prepared(scene: Scene, sighting: Sighting, arrivals: Arrivals) -> Scene:
    """The scene as our own kinds find it, once the supporting resources are there."""
    namespaces = (
        sighting.documents.resources[key].declaration.body
        for key in sorted(arrivals.sound)
        if key.kind == kinds.NAMESPACE.name and not scene.view.get(key)
    )
    # Counted as frozen, they keep the source from being empty, and the other planner off them.
    named = {each.key for each in named_documents(scene.reading, scene.source)}
    reading = replace(scene.reading, frozen=scene.reading.frozen | named)
    return replace(
        scene,
        context=replace(scene.context, view=Overlay(scene.view, namespaces)),
        snapshot=replace(scene.snapshot, reading=reading),
    )


def _blind_spots(sighting: Sighting, arrivals: Arrivals) -> Iterator[str]:
    for key in arrivals.unread:
        yield f"Whether {key} is new or has changed, as it cannot be read"
    for kind in sighting.unlisted:
        yield f"Whether any {kind} is pruned, as they cannot be listed"
    if any(change.after for change in arrivals.changes.values()):
        yield "Whether the API server accepts the supporting resources"
