"""The plans on offer, side by side, with what the policies of one namespace say of each."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from aiohttp import web

from agent.console.visit import Route, Visit
from agent.core.authoring.terms import Terms
from agent.core.catalog.files import by_class, on_offer
from agent.core.catalog.offerings import Offering
from agent.core.catalog.prices import cost_of, monthly_cost
from agent.core.cluster import indexes
from agent.core.diff.partial import add_stand_ins
from agent.core.policy.spending import sum_of
from agent.model import kinds
from agent.model.objects import Json, key_of, spec_of
from agent.model.settings import Settings
from agent.report.costs import cost_text
from agent.report.marketplace import description_of, parameter_lines, price_of


@dataclass(frozen=True)
class Listed:
    """An offering as a page shows it. A broker may put anything into its metadata."""

    offering: Offering

    @property
    def path(self) -> str:
        plan = key_of(self.offering.plan)
        return f"/marketplace/{'own' if plan.namespace else 'shared'}/{plan.name}"

    @property
    def home(self) -> str:
        """The only namespace that can use it, if any."""
        return key_of(self.offering.plan).namespace

    @property
    def prices(self) -> list[str]:
        """The monthly one leads."""
        cost = sorted(cost_of(self.offering.plan) or (), key=lambda price: price.unit != "month")
        return [cost_text((each,), signed=False) for each in cost] or [price_of(self.offering)]

    @property
    def description(self) -> str:
        return description_of(spec_of(self.offering.plan))

    @property
    def class_description(self) -> str:
        return description_of(spec_of(self.offering.class_))

    @property
    def tags(self) -> list[str]:
        return _texts(spec_of(self.offering.class_).get("tags"))

    @property
    def bullets(self) -> list[str]:
        return _texts(_metadata(self.offering.plan).get("bullets"))

    @property
    def documentation(self) -> str:
        return str(_metadata(self.offering.class_).get("documentationUrl", ""))

    @property
    def parameters(self) -> list[str]:
        return list(parameter_lines(self.offering))

    def matches(self, search: str) -> bool:
        names = (self.offering.class_name, self.offering.plan_name)
        text = " ".join((*names, self.description, self.class_description, *self.tags)).casefold()
        return all(word in text for word in search.casefold().split())


def _metadata(entry: Json) -> Json:
    return spec_of(entry).get("externalMetadata") or {}


def _texts(values: Any) -> list[str]:
    return [each for each in values if isinstance(each, str)] if isinstance(values, list) else []


def terms_in(namespace: str, visit: Visit) -> Terms:
    store, sight = visit.view.store, visit.view.sight
    if sight.namespace:
        add_stand_ins(store := store.copy(), sight)
    return Terms(namespace, store, Settings(visit.view.cluster.agent_namespace), datetime.now(UTC))


def namespaces_for(visit: Visit) -> list[str]:
    """Those from which the user can choose."""
    if home := visit.view.sight.namespace:
        return [home]
    return sorted(
        key_of(each).name for each in visit.view.store.find(indexes.of_kind(kinds.NAMESPACE))
    )


def _cheapest_first(listed: Listed) -> tuple[bool, list[Any]]:
    monthly = monthly_cost(listed.offering.plan)
    return monthly is None, sorted((monthly or {}).items())


async def _page(visit: Visit) -> web.Response:
    query = visit.request.query
    namespace, search = visit.view.sight.namespace or query.get("namespace", ""), query.get("q", "")
    usable = [
        each
        for each in on_offer(visit.view.store)
        if not namespace or key_of(each.plan).namespace in ("", namespace)
    ]
    found = (each for each in usable if Listed(each).matches(search))
    terms = terms_in(namespace, visit) if namespace else None
    bill = terms.bill if terms else None
    return visit.render(
        "marketplace.html",
        classes=[sorted(map(Listed, group), key=_cheapest_first) for group in by_class(found)],
        namespace=namespace,
        namespaces=namespaces_for(visit),
        search=search,
        terms=terms,
        bill=bill,
        spent=sum_of(bill.charges) if bill else {},
    )


ROUTES = (Route("GET", "/marketplace", _page),)
