"""The planner's checks with no cluster: catalogs stand in for it, and every declaration is new."""

from dataclasses import replace
from datetime import datetime

from agent.core.catalog.offerings import selector_of
from agent.core.context import Context
from agent.core.marketplace.catalogs import Catalog, store_of
from agent.core.source.arrivals import in_order
from agent.core.source.clashes import clashes
from agent.core.source.foresight import Foresight
from agent.core.source.ledger import Arrivals
from agent.core.source.scene import Scene
from agent.core.store import Overlay
from agent.model import kinds
from agent.model.declarations import Problem, Reading, Severity
from agent.model.objects import Key
from agent.model.plans import Action, Change
from agent.model.sources import Snapshot, Source


def check_against(catalogs: list[Catalog], reading: Reading, now: datetime) -> list[Problem]:
    # A declared broker would excuse any class or plan that the catalogs lack.
    users = (kinds.INSTANCE.name, kinds.BINDING.name)
    reading = replace(
        reading,
        declarations={key: each for key, each in reading.declarations.items() if key.kind in users},
        frozen=frozenset(key for key in reading.frozen if key.kind in users),
    )
    declarations = in_order(reading.declarations.values())
    view, warnings = store_of(catalogs, {selector_of(each.body).namespace for each in declarations})
    context = Context(view, sees_secrets=False)
    source = Source(Key(kinds.SOURCE.name, context.settings.agent_namespace, "validate"))
    arrivals = Arrivals(Overlay(view), frozen=set(reading.frozen))
    arrivals.report(Problem(Severity.WARNING, file, 1, message) for file, message in warnings)
    arrivals.report(clashes(reading, view))
    foresight = Foresight(Scene(source, {}, Snapshot(reading), context, now), arrivals, set())
    for each in declarations:
        with arrivals.checking(each):
            change = Change(each.key, Action.CREATE, after=each.body)
            arrivals.changes[each.key] = foresight.with_calls(change, each.body)
    return arrivals.problems
