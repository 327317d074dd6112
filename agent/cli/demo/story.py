"""The demo's story: one PostgreSQL table, from its first commit through all that may befall it."""

import json
import shlex
from typing import Final

from agent.cli.demo.stage import AGENT_NAMESPACE, INSTALL_CRDS, NAMESPACE, DemoStage
from agent.model import names
from agent.sandbox.postgresql_databases import CONNECTIONS

_INSTANCE: Final = "services/instance.yaml"
_BINDING: Final = "services/binding.yaml"
_SOURCE: Final = ".brokersync/demo/gitsource.yaml"
_READ_URI: Final = (
    f"kubectl -n {NAMESPACE} get secret orders-credentials "
    "-o go-template='{{.data.uri | base64decode}}'"
)
_PSQL: Final = 'psql -XAt "$URI" -c'
_SELECT: Final = f"{_PSQL} 'SELECT item FROM orders'"
_ORDER: Final = "3 teapots"


def tell(stage: DemoStage) -> None:
    for chapter in (
        _start,
        _prepare,
        _provision,
        _log_in,
        _grow,
        _rotate,
        _rename,
        _keep_the_data,
        _delete_by_hand,
        _remove,
        _undo,
        _lose_the_cluster,
    ):
        chapter(stage)
    stage.console.print(f"\nAll {stage.checks} checks held.", style="bold green")


def invite(stage: DemoStage) -> None:
    stage.console.print("\nThe cluster and the broker stay up until Ctrl-C.", style="bold")
    for label, path in (("Kubeconfig", stage.kubeconfig), ("Repository", stage.repository)):
        stage.console.print(f"   {label}: {path}", soft_wrap=True)
    stage.console.print("\nIn another terminal, try:", style="bold")
    for command in (
        f". {shlex.quote(str(stage.activator))}",
        "brokersync marketplace",
        "git revert --no-edit ':/more connections' && brokersync diff",
        "brokersync sync",
        f"kubectl -n {NAMESPACE} get serviceinstances,servicebindings",
        "brokersync run",
    ):
        stage.prompt(command)


def _start(stage: DemoStage) -> None:
    stage.chapter("Start a repository, with a broker, a database, a login and safe settings")
    flags = f'--repo "$PWD" --cluster demo --broker-url {stage.broker.url} --example postgresql'
    stage.prompt(init := f"brokersync init . {flags}")
    stage.say(stage.run(init).partition("\n\n")[0])  # Its next steps are for a real forge.
    stage.run(
        "git symbolic-ref HEAD refs/heads/main && "
        "git config user.name Demo && git config user.email demo@example.com"
    )
    stage.show(f"cat {_INSTANCE}")
    stage.show("git add . && git commit -qm 'Add a database for orders'")


def _prepare(stage: DemoStage) -> None:
    stage.chapter("Point an empty cluster at it")
    stage.refuse_used_cluster(NAMESPACE)
    _set_up_cluster(stage)
    stage.show(f"grep -A 9 deletionGrace {_SOURCE}")


def _provision(stage: DemoStage) -> None:
    stage.chapter("See what the commit would do, and sync it")
    _diff_and_sync(stage, "provision", "bind")


def _log_in(stage: DemoStage) -> None:
    stage.chapter("Log in with the Secret, and create a table")
    _read_secret(stage)
    stage.show(f"{_PSQL} \"CREATE TABLE orders AS SELECT '{_ORDER}' AS item\"")
    _read_back(stage, "The Secret opens a real database.")


def _grow(stage: DemoStage) -> None:
    stage.chapter("Change the plan")
    field = "  clusterServicePlanExternalName"
    stage.edit(_INSTANCE, f"{field}: small", f"{field}: large")
    stage.show("git commit -qam 'Give orders more connections'")
    _diff_and_sync(stage, "update")
    query = "SELECT datconnlimit FROM pg_database WHERE datname = current_database()"
    limit = str(CONNECTIONS["large"])
    stage.check(stage.show(f"{_PSQL} '{query}'") == limit, f"It takes {limit} connections now.")


def _rotate(stage: DemoStage) -> None:
    stage.chapter("Rotate the credentials")
    annotation = f"  annotations:\n    {names.ROTATE}: once"
    stage.edit(_BINDING, "metadata:", f"metadata:\n{annotation}")
    stage.show("git commit -qam 'Rotate the login of orders'")
    stage.show("brokersync sync --rotation-overlap 0")
    answer = stage.show(_SELECT, expect=2)
    stage.check("authentication failed" in answer, "The old login is refused.")
    _read_secret(stage)
    _read_back(stage, "The table has survived the rotation.")


def _rename(stage: DemoStage) -> None:
    stage.chapter("Rename the instance, which to Git is one deletion and one creation")
    stage.edit(_INSTANCE, "metadata:\n  name: orders", "metadata:\n  name: orders-db")
    stage.edit(_BINDING, "Ref:\n    name: orders", "Ref:\n    name: orders-db")
    stage.show("git commit -qam 'Rename orders'")
    earlier = stage.broker.calls.operations()
    outcome = stage.show("brokersync sync", expect=1)
    stage.check(
        "held: This looks like a rename" in outcome and stage.broker.calls.operations() == earlier,
        "The rename is held, and the broker has heard nothing of it.",
    )


def _keep_the_data(stage: DemoStage) -> None:
    stage.chapter("Say that it is the same instance")
    annotation = f"  annotations:\n    {names.MOVED_FROM}: {NAMESPACE}/orders"
    stage.edit(_INSTANCE, "  name: orders-db", f"  name: orders-db\n{annotation}")
    stage.show("git commit -qam 'Keep the data of orders'")
    databases = list(stage.broker.instances)
    stage.show("brokersync sync")
    instances = stage.run(f"kubectl -n {NAMESPACE} get serviceinstances -o name")
    stage.check(
        instances.partition("/")[2] == "orders-db" and list(stage.broker.instances) == databases,
        "The same database goes by the new name.",
    )
    _read_secret(stage)
    _read_back(stage, "The table has survived the rename.")


def _delete_by_hand(stage: DemoStage) -> None:
    stage.chapter("Delete the instance from the cluster by mistake")
    stage.show(f"kubectl -n {NAMESPACE} delete serviceinstance orders-db --wait=false")
    stage.show("brokersync sync")
    _read_secret(stage)
    _read_back(stage, "The table has survived the deletion, since no commit asked for it.")


def _remove(stage: DemoStage) -> None:
    stage.chapter("Remove the binding and the instance from Git")
    stage.show(f"git rm -q {_BINDING} {_INSTANCE} && git commit -qm 'Retire orders'")
    earlier = len(stage.broker.calls.operations())
    stage.show("brokersync diff", expect=1)
    stage.show("brokersync sync", expect=1)
    stage.check(
        stage.broker.calls.operations()[earlier:] == ["unbind"],
        "The login is revoked, and the broker has heard of no deprovision.",
    )
    recycle_bin = stage.show("brokersync status").partition("RECYCLE BIN")[2]
    stage.check(f"{NAMESPACE}/orders-db" in recycle_bin, "The database is in the recycle bin.")


def _undo(stage: DemoStage) -> None:
    stage.chapter("Undo the removal")
    stage.show("git revert --no-edit HEAD")
    _diff_and_sync(stage, "bind")
    _read_secret(stage)
    _read_back(stage, "The table has survived the removal.")


def _lose_the_cluster(stage: DemoStage) -> None:
    stage.chapter("Lose the whole cluster, and recover on a new one")
    if not stage.own_cluster:
        stage.say("This chapter is left out, since the demo would not destroy your cluster.", "dim")
        return
    stage.replace_cluster()
    stage.say(
        "The cluster and its etcd are gone. There is no backup, and nothing is pinned.", "dim"
    )
    _set_up_cluster(stage)
    earlier = stage.broker.calls.operations()
    refusal = stage.show("brokersync sync", expect=2)
    stage.check(
        "brokersync recover" in refusal and stage.broker.calls.operations() == earlier,
        "The agent finds another cluster's ledger, and makes no empty database.",
    )
    stage.show("brokersync recover --yes")
    stage.show("brokersync sync")
    _read_secret(stage)
    _read_back(stage, "The table has survived the loss of the cluster.")


def _set_up_cluster(stage: DemoStage) -> None:
    """All that an empty cluster needs in order to follow the repository."""
    stage.prompt(INSTALL_CRDS)
    stage.install_crds()
    for namespace in (AGENT_NAMESPACE, NAMESPACE):
        stage.show(f"kubectl create namespace {namespace}")
    stage.store_broker_login()
    stage.say(f"The broker is at {stage.broker.url}, and its password is in a Secret.", "dim")
    stage.show(f"kubectl apply -f {_SOURCE}")


def _diff_and_sync(stage: DemoStage, *calls: str) -> None:
    earlier = len(stage.broker.calls.operations())
    stage.show("brokersync diff", expect=1)
    changes = json.loads(stage.last_diff.read_bytes())["changes"]
    foretold = [call for change in changes for call in change["operations"]]
    stage.show("brokersync sync")
    made = stage.broker.calls.operations()[earlier:]
    stage.check(
        sorted(foretold) == sorted(made) == sorted(calls),
        f"The broker got just the calls that the diff named: {', '.join(calls)}.",
    )


def _read_secret(stage: DemoStage) -> None:
    stage.prompt(f"URI=$({_READ_URI})")
    stage.remember("URI", stage.run(_READ_URI))


def _read_back(stage: DemoStage, claim: str) -> None:
    stage.check(stage.show(_SELECT) == _ORDER, claim)
