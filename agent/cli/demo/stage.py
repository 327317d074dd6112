"""Where the demo plays: a cluster, a broker, a repository, and a shell that is set up for them."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Final

from rich.console import Console
from rich.text import Text

from agent.model import kinds
from agent.model.errors import PermanentError
from agent.sandbox import programs
from agent.sandbox.control_plane import throwaway_cluster
from agent.sandbox.example_broker import ExampleBroker, example_broker
from agent.sandbox.processes import LOOPBACK, Child

NAMESPACE: Final = "shop"
AGENT_NAMESPACE: Final = "brokersync"
INSTALL_CRDS: Final = "brokersync crds | kubectl apply --server-side -f -"
# Inherited, these would point a command at the user's own cluster, repository or database.
_STEERING: Final = ("BROKERSYNC_", "KUBE", "GIT_", "PG")
_INDENT: Final = 3
_UNFOLDED: Final = 1000


@contextmanager
def set_stage(kubeconfig: Path | None) -> Iterator["DemoStage"]:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = _UNFOLDED
    with ExitStack() as parts:
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="brokersync-demo-")))
        console.print("Finding the programs. The first run downloads them.", style="dim")
        tools = [
            _kubectl(kubeconfig),
            programs.install(*programs.POSTGRESQL) / "psql",
            programs.install(*programs.VALKEY) / "valkey-cli",
        ]
        with console.status("Starting the cluster and the broker"):
            own_cluster = None if kubeconfig else parts.enter_context(ExitStack())
            cluster = (own_cluster or parts).enter_context(throwaway_cluster(kubeconfig))
            broker = parts.enter_context(example_broker())
        _link_programs(folder / "bin", tools)
        yield DemoStage(console, folder, cluster.absolute(), broker, own_cluster)


def _kubectl(kubeconfig: Path | None) -> Path:
    if kubeconfig is None:
        return programs.install_control_plane() / "kubectl"
    return Path(shutil.which("kubectl") or programs.install(*programs.KUBECTL) / "kubectl")


def _link_programs(folder: Path, tools: list[Path]) -> None:
    folder.mkdir()
    for tool in tools:
        (folder / tool.name).symlink_to(tool.absolute())
    itself = folder / "brokersync"
    itself.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m agent "$@"\n')
    itself.chmod(0o755)


class DemoStage:
    """What it shows as a command is exactly what it hands to the shell."""

    def __init__(
        self,
        console: Console,
        folder: Path,
        kubeconfig: Path,
        broker: ExampleBroker,
        own_cluster: ExitStack | None,
    ) -> None:
        """`own_cluster` stops the cluster. There is none if the user has named one."""
        self.own_cluster = own_cluster
        self.console, self.kubeconfig, self.broker = console, kubeconfig, broker
        self.repository = folder / "services"
        self.repository.mkdir()
        self.last_diff = folder / "diff.json"  # Each `brokersync diff` also saves itself here.
        self.checks = 0
        self._folder, self._chapters, self._started = folder, 0, 0
        self._remembered: dict[str, str] = {}
        # A script that points a shell at the demo: the demo's own shells, and with --keep a user's.
        self.activator = folder / "activate"
        self.activator.write_text(self._activation())

    def replace_cluster(self) -> None:
        """Destroys the demo's own cluster with its etcd, and points the shell at an empty one."""
        assert self.own_cluster
        with self.console.status("Starting a new cluster"):
            self.own_cluster.close()
            self.kubeconfig = self.own_cluster.enter_context(throwaway_cluster())
        self.activator.write_text(self._activation())

    def _activation(self) -> str:
        variables = {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self._folder / "cache" / "kubectl"),
            "BROKERSYNC_AGENT_NAMESPACE": AGENT_NAMESPACE,
            # What `init` gives the agent through the chart's values. The GitSource has the rest.
            "BROKERSYNC_RESTRICT_BROKER_HOSTS": "true",
            "BROKERSYNC_VERIFY_INTERVAL": "6h",
            "BROKERSYNC_MIN_BACKOFF": "250ms",  # The local broker is quick.
            "XDG_CACHE_HOME": str(self._folder / "cache"),
        }
        inherited = "|".join(f"{prefix}[A-Za-z0-9_]*" for prefix in _STEERING)
        lines = [
            f"""eval "$(env | sed -nE 's/^({inherited})=.*/unset \\1/p')\"""",
            *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
            f'export PATH={shlex.quote(str(self._folder / "bin"))}:"$PATH"',
            f'export no_proxy="{LOOPBACK},${{no_proxy:-${{NO_PROXY:-}}}}"',
            f"cd {shlex.quote(str(self.repository))}",
        ]
        return "\n".join(lines) + "\n"

    def chapter(self, title: str) -> None:
        self._chapters += 1
        self.console.print(f"\n{self._chapters}. {title}", style="bold")

    def say(self, text: str | Text, style: str = "") -> None:
        """Indents the text. On a terminal, a long line is folded under its own indentation."""
        for line in Text.assemble(text, style=style).split():
            depth = len(line) - len(line.plain.lstrip())
            line.rstrip()
            for part in line[depth:].wrap(self.console, self.console.width - _INDENT - depth):
                part.rstrip()
                self.console.print(" " * (_INDENT + depth) if part else "", part, sep="")

    def prompt(self, command: str) -> None:
        line = Text.assemble(" " * _INDENT, ("$ ", "dim"), (command, "cyan"))
        self.console.print(line, soft_wrap=True)  # Unfolded, so that it can be pasted.

    def show(self, command: str, *, expect: int | None = 0) -> str:
        """Runs a command in front of the audience, and returns what it printed."""
        self.prompt(command)
        with self.console.status(""):
            output = Text.from_ansi(self.run(command, expect=expect, in_colour=True))
        if output:
            self.say(output)
        return output.plain

    def run(self, command: str, *, expect: int | None = 0, in_colour: bool = False) -> str:
        """Runs a command behind the scenes. `expect` is its exit code, or None for any."""
        with self._shell(command, self._folder / "output", in_colour) as child:
            code = child.process.wait()
        output = child.output.rstrip()
        if expect not in (None, code):
            self.say(Text.from_ansi(output))
            raise PermanentError(f"The demo failed: `{command}` exited with {code}, not {expect}.")
        return output

    def start(self, command: str) -> Child:
        """Starts a command that keeps running, until its `with` block ends."""
        self._started += 1
        return self._shell(f"exec {command}", self._folder / f"output-{self._started}")

    def _shell(self, command: str, log: Path, in_colour: bool = False) -> Child:
        unconfigured = f"GIT_CONFIG_GLOBAL={os.devnull} GIT_CONFIG_NOSYSTEM=1"
        script = f'. "$0" && export {unconfigured} BROKERSYNC_SAVE="$1"\n{command}'
        env = {
            **os.environ,
            **self._remembered,
            "TMPDIR": str(self._folder),  # Also what a killed command leaves goes with it.
            "COLUMNS": str(self.console.width - _INDENT),
            "TTY_COMPATIBLE": str(int(in_colour and self.console.is_terminal)),
            "TTY_INTERACTIVE": "0",
        }
        shell = ["/bin/sh", "-ec", script, str(self.activator), str(self.last_diff)]
        return Child(shell, log, env=env)

    def refuse_used_cluster(self, *namespaces: str) -> None:
        present = self.run("kubectl get namespaces,crds -o name").split()
        ours = [f"namespace/{name}" for name in (*namespaces, AGENT_NAMESPACE)]
        if any(each in ours or kinds.INSTANCE.group in each for each in present):
            raise PermanentError(
                f"This cluster already has the namespace {', '.join(namespaces)} or "
                f"{AGENT_NAMESPACE}, or Service Catalog's CRDs. Give the demo a new throw-away "
                "cluster."
            )

    def install_crds(self) -> None:
        self.run(INSTALL_CRDS)
        self.run("kubectl wait --for=condition=Established --timeout=2m crds --all")

    def store_broker_login(self) -> None:
        login = " ".join(f"--from-literal={k}={v}" for k, v in self.broker.credentials.items())
        self.run(f"kubectl -n {AGENT_NAMESPACE} create secret generic example-broker {login}")

    def remember(self, name: str, value: str) -> None:
        """Sets a shell variable for the commands that follow."""
        self._remembered[name] = value

    def edit(self, file: str, old: str, new: str) -> None:
        path = self.repository / file
        path.write_text(path.read_text().replace(old, new, 1))
        before, after = old.splitlines(), new.splitlines()
        self.say(f"In {file}:", "dim")
        for line in (each for each in before if each not in after):
            self.say(f"- {line}", "red")
        for line in (each for each in after if each not in before):
            self.say(f"+ {line}", "green")

    def check(self, holds: object, claim: str) -> None:
        if not holds:
            raise PermanentError(f"The demo failed, since this is not true: {claim}")
        self.checks += 1
        self.say(f"✓ {claim}", "green")
