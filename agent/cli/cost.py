"""`brokersync cost`."""

import json
from typing import TYPE_CHECKING, Annotated, Final, Literal

import typer

from agent.cli.flags import AgentTimeout, ClusterFlags, flag, grouped
from agent.model import kinds
from agent.model.errors import PermanentError
from agent.model.objects import Key
from agent.model.sight import Sight
from agent.model.times import parse_duration

if TYPE_CHECKING:
    from agent.core.cluster.store import Store
    from agent.kube.cluster import Cluster

_READ: Final = (*kinds.BROKERS, *kinds.CLASSES, *kinds.PLANS, kinds.INSTANCE, kinds.RETAINED)


@grouped
def cost(
    where: ClusterFlags,
    by: Annotated[str, flag("namespace, class, broker or label:KEY.")] = "namespace",
    namespace: Annotated[str | None, flag("Only this namespace.", "--namespace", "-n")] = None,
    output: Annotated[
        Literal["text", "json", "csv"], flag("The format.", "--output", "-o")
    ] = "text",
    agent_timeout: AgentTimeout = "5s",
) -> None:
    """Show the monthly cost against budgets, with the recycle bin and what is retained apart."""
    from agent.core.policy.bills import (
        Bill,
        all_charges,
        bills,
        by_namespace,
        grouping,
        with_limits,
    )
    from agent.report.bills import Statement, statement_csv, statement_json, statement_text
    from agent.report.origin import unseen_lines

    group_of = grouping(by)
    view, sight = where.run(lambda cluster: _read(cluster, namespace, agent_timeout))
    only = sight.namespace or namespace
    charges = [each for each in all_charges(view) if not only or each.namespace == only]
    if namespace and not (charges or sight.namespace or view.get(Key("Namespace", "", namespace))):
        raise PermanentError(f"The cluster {sight.cluster} has no namespace `{namespace}`.")
    made = bills(charges, group_of, view)
    if only and group_of is by_namespace and not made:  # Its budget is still worth knowing.
        made = [with_limits(Bill(only, []), view)]
    statement = Statement(by, made, sight, only)
    if output == "csv":
        typer.echo(statement_csv(statement), nl=False)
        for line in unseen_lines(sight):
            typer.echo(line, err=True)
    elif output == "json":
        typer.echo(json.dumps(statement_json(statement), indent=2))
    else:
        typer.echo(statement_text(statement))


async def _read(cluster: "Cluster", home: str | None, agent_timeout: str) -> tuple["Store", Sight]:
    from agent.core.catalog.stand_ins import add_brokers
    from agent.kube.excerpts import ask_for_excerpt
    from agent.kube.sight import look
    from agent.report.excerpts import with_excerpt

    cache, sight = await look(cluster, (*_READ, kinds.POLICY, kinds.NAMESPACE), home)
    if not sight.namespace:
        return cache.store, sight
    excerpt = await ask_for_excerpt(cluster.api, sight.namespace, parse_duration(agent_timeout))
    view, sight = with_excerpt(cache.store, sight, excerpt)
    if kinds.CLUSTER_BROKER in sight.hidden_kinds:
        add_brokers(view)
    return view, sight
