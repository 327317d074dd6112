"""`brokersync pin`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent.cli import targets
from agent.cli.consent import say
from agent.cli.flags import ClusterFlags, flag, grouped
from agent.core.wording import counted
from agent.model import kinds
from agent.model.declarations import Severity
from agent.model.objects import Json, Key, key_of
from agent.report.problems import problem_text

if TYPE_CHECKING:
    from agent.app import Cluster


@grouped
def pin(
    paths: Annotated[list[Path], typer.Argument(help="Files and folders of a working tree.")],
    where: ClusterFlags,
    default_namespace: Annotated[str, flag("For declarations that name no namespace.")] = "default",
) -> None:
    """Write the IDs in use into the declarations, so that Git alone can rebuild a lost cluster."""
    from agent.loops.pinning import pin_files
    from agent.loops.reading import read_paths

    async def objects(cluster: "Cluster") -> dict[Key, Json]:
        listed = [await cluster.api.list(kind) for kind in (kinds.INSTANCE, kinds.BINDING)]
        return {key_of(obj): obj for found, _ in listed for obj in found}

    reading = read_paths(paths, default_namespace)
    result = pin_files(paths, reading, targets.on_cluster(where, objects), default_namespace)
    say(
        *(f"{each.file}:{each.line}: pinned {each.key} to {id_}" for each, id_ in result.written),
        *map(problem_text, result.problems),
        f"Pinned {counted(len(result.written), 'declaration')}; {result.already} needed no change.",
    )
    raise typer.Exit(int(any(each.severity is Severity.ERROR for each in result.problems)))
