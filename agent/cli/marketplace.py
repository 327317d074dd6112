"""`brokersync marketplace`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent.cli.flags import ClusterFlags, Output, flag, grouped
from agent.core.cluster import indexes
from agent.core.cluster.store import Store
from agent.core.text.wording import choose_from, quoted
from agent.model import kinds
from agent.model.errors import PermanentError
from agent.model.objects import key_of
from agent.model.sight import Sight
from agent.report.origin import origin_line, unseen_lines
from agent.report.problems import inert

if TYPE_CHECKING:
    from agent.core.catalog.offerings import Offering


@grouped
def marketplace(
    where: ClusterFlags,
    class_: Annotated[str, typer.Argument(metavar="[CLASS]", help="Only this class.")] = "",
    plan: Annotated[str, typer.Argument(metavar="[PLAN]", help="Only this plan of it.")] = "",
    starter: Annotated[bool, flag("Print a declaration for the plan.")] = False,
    schema: Annotated[bool, flag("Print a JSON Schema for editors.")] = False,
    namespace: Annotated[
        str, flag("Only what this namespace can use.", "--namespace", "-n", show_default=False)
    ] = "",
    catalog: Annotated[
        list[Path] | None, flag("Read this catalog file, and no cluster.", metavar="FILE")
    ] = None,
    output: Output = "text",
) -> None:
    """List the plans on offer, with their parameters and costs."""
    from agent.core.authoring.editor_schema import editor_schema
    from agent.core.catalog.files import catalog_json, on_offer
    from agent.files.shipped import schema_of
    from agent.report.marketplace import listing

    if starter and (schema or output == "json"):
        raise PermanentError("--starter prints YAML, so it excludes --schema and -o json.")
    store, sight = (_from_files(catalog), None) if catalog else _from_cluster(where, namespace)
    offerings = on_offer(store)
    if namespace:
        offerings = [each for each in offerings if key_of(each.plan).namespace in ("", namespace)]
    offerings = _named(_named(offerings, "class", class_), "plan", plan)
    if starter:
        _print_starter(offerings, namespace)
    elif schema:
        shapes = {kind.name: schema_of(kind) for kind in kinds.DECLARABLE_KINDS}
        typer.echo(json.dumps(editor_schema(shapes, offerings), indent=2))
    elif output == "json":
        typer.echo(json.dumps(catalog_json(offerings), indent=2))
    else:
        if sight:
            typer.echo(inert(origin_line(sight, namespace)) + "\n")
        typer.echo(listing(offerings) or "No plans are on offer. Declare a broker, and sync.")


def _from_files(paths: list[Path]) -> Store:
    from agent.core.catalog.files import store_of
    from agent.files.catalogs import read_catalogs

    store, warnings = store_of(read_catalogs(paths), ())
    for file, message in warnings:
        typer.echo(inert(f"{file}: warning: {message}"), err=True)
    return store


def _from_cluster(where: ClusterFlags, home: str) -> tuple[Store, Sight]:
    from agent.kube.sight import look

    cache, sight = where.run(lambda cluster: look(cluster, (*kinds.CLASSES, *kinds.PLANS), home))
    if sight.hidden_kinds and not cache.store.find(indexes.of_kind(kinds.PLAN)):
        raise PermanentError(
            "You may not read the cluster-wide plans. Ask for the role brokersync-catalog."
        )
    for line in unseen_lines(sight):
        typer.echo(inert(line), err=True)
    return cache.store, sight


def _named(offerings: list["Offering"], noun: str, name: str) -> list["Offering"]:
    names = [each.class_name if noun == "class" else each.plan_name for each in offerings]
    if name and name not in names:
        advice = choose_from(name, dict.fromkeys(names)) or "declare its broker, and sync"
        raise PermanentError(f"No {noun} {quoted(name)} is on offer; {advice}")
    return [each for each, its in zip(offerings, names, strict=True) if name in ("", its)]


def _print_starter(offerings: list["Offering"], namespace: str) -> None:
    from agent.core.text.wording import some
    from agent.report.marketplace import Starter

    choices = list(dict.fromkeys(f"`{each.class_name} {each.plan_name}`" for each in offerings))
    if len(choices) != 1:
        raise PermanentError(f"--starter needs one class and plan: {some(choices, 12) or 'none'}.")
    starter = Starter(offerings[0], namespace)
    typer.echo(starter.text)
    for gap in starter.gaps:
        typer.echo(inert(f"Fill in {gap}"), err=True)
