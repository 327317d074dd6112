"""The scene of `demo --ui`: a platform with three teams, some of which need a person."""

import json
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final, NoReturn

from agent.cli.demo.stage import AGENT_NAMESPACE, DemoStage
from agent.files.shipped import examples_folder
from agent.model import kinds
from agent.model.errors import PermanentError
from agent.sandbox.processes import Child

TEAMS: Final = ("shop", "search", "billing")
BRANCH: Final = "wishlists"
_FILES: Final = Path(__file__).with_name("scene_files")
_SOURCE: Final = f"-n {AGENT_NAMESPACE} gitsource/default"
_INVITATION: Final = """
A deletion is held, an instance is stalled, another is in the recycle bin, and the branch
`{branch}` waits for a review. The agent syncs each commit or push to `main`.

   Repository: {stage.repository}
   Kubeconfig: {stage.kubeconfig}

To work there with git, kubectl and brokersync, run this in another terminal:"""


@contextmanager
def running_scene(stage: DemoStage) -> Iterator[Child]:
    """Yields the agent, which goes on following the stage's repository."""
    stage.console.print(
        "Setting up three teams, with their databases and some trouble.", style="dim"
    )
    _start_repository(stage)
    _set_up_cluster(stage)
    with stage.start("brokersync run --verify-interval 10s") as agent:
        _wait_for(stage, f"condition=Ready {_SOURCE}")
        stage.run(f"kubectl apply -f {shlex.quote(str(_FILES / 'workloads.yaml'))}")
        _make_history(stage)
        _propose_a_change(stage)
        _wait_for(
            stage,
            f"jsonpath='{{.status.holds[*].id}}' {_SOURCE}",
            "create -n billing serviceinstance/reminders",
            "condition=Stalled -n billing serviceinstance/reminders",
            "delete -n shop servicebinding/carts",
            "jsonpath='{.status.reconciledGeneration}'=2 -n shop serviceinstance/sessions",
        )
        _change_at_the_broker(stage)
        yield agent


def serve_console(stage: DemoStage, agent: Child) -> NoReturn:
    """It runs in the demo's shell, so that it leaves nothing in the user's own cache."""
    with stage.start("brokersync ui --no-open") as console:
        console.wait_until(lambda: "/login" in console.output)
        for line in _INVITATION.format(stage=stage, branch=BRANCH).split("\n"):
            stage.console.print(line, soft_wrap=True)
        stage.prompt(f". {shlex.quote(str(stage.activator))}")
        stage.console.print()
        shown = 0
        while True:
            output = console.output  # It prints a new link whenever one has been used.
            print(output[shown:], end="", flush=True)
            shown = len(output)
            for child in (agent, console):
                if child.process.poll() is not None:
                    last_words = " ".join(child.output.splitlines()[-3:])
                    raise PermanentError(f"The demo failed, since a part has stopped: {last_words}")
            time.sleep(0.2)


def _start_repository(stage: DemoStage) -> None:
    for folder in ("platform", "teams"):
        shutil.copytree(examples_folder() / "platform" / folder, stage.repository / folder)
    shutil.copytree(_FILES / "repository", stage.repository, dirs_exist_ok=True)
    _replace(stage, "platform/broker.yaml", "https://broker.example.com", stage.broker.url)
    stage.run(
        "git init -q && git symbolic-ref HEAD refs/heads/main && "
        "git config user.name Demo && git config user.email demo@example.com && "
        "git config receive.denyCurrentBranch updateInstead"
    )
    _commit(stage, "platform", "Set up the broker and three teams")


def _set_up_cluster(stage: DemoStage) -> None:
    spec = {
        "repository": str(stage.repository),
        "ref": "main",
        "interval": "1s",
        "alsoKinds": ["Namespace", "RoleBinding"],
        "ledger": {"branch": "brokersync/demo"},
    }
    metadata = {"namespace": AGENT_NAMESPACE, "name": "default"}
    source = {"apiVersion": kinds.OWN_API, "kind": "GitSource", "metadata": metadata, "spec": spec}
    stage.install_crds()
    stage.run(f"kubectl create namespace {AGENT_NAMESPACE}")
    stage.store_broker_login()
    stage.run(f"printf %s {shlex.quote(json.dumps(source))} | kubectl apply -f -")


def _make_history(stage: DemoStage) -> None:
    teams = stage.repository / "teams"
    _replace(stage, "teams/shop/sessions.yaml", "Name: small", "Name: large")
    _commit(stage, "shop", "Give sessions more memory for the sale")

    (teams / "shop/carts.yaml").unlink()
    _commit(stage, "shop", "Retire carts")

    shutil.copy(_FILES / "refused.yaml", teams / "billing/reminders.yaml")
    _commit(stage, "billing", "Add a queue for reminders")

    suggestions = teams / "search/suggestions.yaml"
    suggestions.write_text("".join(f"# {line}\n" for line in suggestions.read_text().splitlines()))
    _commit(stage, "search", "Switch suggestions off for now")


def _propose_a_change(stage: DemoStage) -> None:
    stage.run(f"git checkout -q -b {BRANCH}")
    shutil.copy(_FILES / "proposed.yaml", stage.repository / "teams/shop/wishlists.yaml")
    _replace(stage, "teams/shop/sessions.yaml", "Seconds: 300", "Seconds: 900")
    _commit(stage, "shop", "Add wishlists, and keep idle sessions for longer")
    stage.run("git checkout -q main")


def _change_at_the_broker(stage: DemoStage) -> None:
    """Something for `verify` to find."""
    query = "-n shop serviceinstance/sessions -o jsonpath='{.spec.externalID}'"
    instance = stage.broker.instances[stage.run(f"kubectl get {query}")]
    instance.parameters = instance.parameters | {"evictionPolicy": "volatile-ttl"}


def _replace(stage: DemoStage, file: str, old: str, new: str) -> None:
    path = stage.repository / file
    path.write_text(path.read_text().replace(old, new))


def _commit(stage: DemoStage, team: str, subject: str) -> None:
    author = f"{team.title()} team <{team}@example.com>"
    stage.run(f"git add -A && git commit -q --author '{author}' -m '{subject}'")


def _wait_for(stage: DemoStage, *conditions: str) -> None:
    stage.run("\n".join(f"kubectl wait --timeout=3m --for={each}" for each in conditions))
