"""`brokersync pin`."""

from pathlib import Path
from typing import Annotated

import typer

from agent.cli import targets
from agent.cli.consent import say
from agent.cli.flags import ClusterFlags, grouped
from agent.cli.source_flags import DefaultNamespace, HelmFlags
from agent.core.text.wording import counted
from agent.model import kinds
from agent.model.objects import key_of
from agent.report.problems import problem_text


@grouped
def pin(
    paths: Annotated[list[Path], typer.Argument(help="Files and folders of a working tree.")],
    where: ClusterFlags,
    charts: HelmFlags,
    default_namespace: DefaultNamespace = "default",
) -> None:
    """Write the IDs in use into the declarations, so that Git alone can rebuild a lost cluster."""
    from agent.cli.pinning import pin_files
    from agent.loops.reading import Reader

    declarations = Reader(default_namespace, helm=charts.settings()).read_paths(paths)
    live = where.run(lambda cluster: targets.list_all(cluster.api, (kinds.INSTANCE, kinds.BINDING)))
    result = pin_files(paths, declarations, {key_of(obj): obj for obj in live}, default_namespace)
    say(
        *(f"{each.file}:{each.line}: pinned {each.key} to {id_}" for each, id_ in result.written),
        *map(problem_text, result.problems),
        f"Pinned {counted(len(result.written), 'declaration')}; {result.already} needed no change.",
    )
    if not (result.written or result.already or result.problems):
        say("These paths declare no instance or binding. Name the folder that the source reads.")
    raise typer.Exit(int(result.needs_attention))
