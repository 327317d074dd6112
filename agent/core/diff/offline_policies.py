"""`validate --policy`: the declarations as the policies would judge them in an empty cluster."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from agent.core.catalog.files import Catalog, store_of
from agent.core.cluster.store import Store
from agent.core.diff.applies import problems_from
from agent.core.diff.choices import declared_choice
from agent.core.policy.judge import Wanted, judge
from agent.core.policy.selection import (
    by_name_alone,
    find_namespace,
    namespace_labels,
    namespace_selector,
    selects,
)
from agent.core.policy.spending import Charge, Standing, budget_of
from agent.core.policy.tallies import Tally
from agent.core.policy.verdicts import Refusal, title_of
from agent.model import kinds
from agent.model.declarations import Declaration, Declarations, Problem, Severity
from agent.model.objects import Json, spec_of
from agent.model.supporting import POLICY


def policies_in(rules: Declarations) -> list[Declaration]:
    return [each for each in rules.foreign if each.key.kind == POLICY]


def check_policies(
    rules: Declarations, catalogs: list[Catalog], declarations: Declarations, now: datetime
) -> Iterator[Problem]:
    """Either of `rules` and `declarations` may have the Namespaces, with their labels."""
    by_namespace = defaultdict[str, list[Declaration]](list)
    for key, declaration in declarations.valid.items():
        if key.kind == kinds.INSTANCE.name:
            by_namespace[key.namespace].append(declaration)
    view, _ = store_of(catalogs, {"", *by_namespace})
    for document in (*rules.foreign, *declarations.foreign):
        if document.key.kind == kinds.NAMESPACE.name:
            view.put({**document.body, "metadata": document.body["metadata"] | {"namespace": ""}})
    for namespace, instances in by_namespace.items():
        policies = []
        for policy in (each.body for each in policies_in(rules)):
            selector = namespace_selector(policy)
            checked = selector if find_namespace(namespace, view) else by_name_alone(selector)
            if not selects(checked, namespace_labels(namespace, view)):
                continue
            if checked != selector:
                message = f"{title_of(policy)} is taken to select `{namespace}`"
                yield _warning(instances[0], message, "give its Namespace, with its labels")
            if budget_of(policy) and not catalogs:
                message = f"the budget of {title_of(policy)} is not checked"
                yield _warning(instances[0], message, "give the prices with --catalog")
                limits = spec_of(policy)["limits"] | {"monthlyCost": {}}
                policy = {**policy, "spec": spec_of(policy) | {"limits": limits}}
            policies.append(policy)
        yield from _judged(instances, policies, view, now) if policies else ()


def _judged(
    instances: list[Declaration], policies: list[Json], view: Store, now: datetime
) -> Iterator[Problem]:
    passed = Tally()
    for each in instances:
        if (choice := declared_choice(each.body, view)) is None:
            message = "no policy is checked, since the name of its plan is not known"
            yield _warning(each, message, "give its catalog with --catalog")
            continue
        try:
            wanted = Wanted(each.body, each.key.namespace, choice=choice)
            judge(wanted, view, now, policies=policies, besides=passed.besides)
            charge = Charge(each.body, each.key.namespace, Standing.LIVE, None, choice.monthly)
            passed.put(each.key, charge)
        except Refusal as refusal:
            yield from problems_from(each, refusal)


def _warning(declaration: Declaration, message: str, advice: str) -> Problem:
    return declaration.problem((), message, advice, Severity.WARNING)
