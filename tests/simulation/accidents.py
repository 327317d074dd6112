"""Things that happen to the instance `ledger` and must not cost its data.

Each returns what a person does about it later.
"""

from agent.model import kinds, names
from agent.model.objects import is_deleting, key_of, status_of
from agent.model.times import format_time
from tests.simulation.model_api import plain_object


def _ledger_files(sim):
    return {path: each for path, each in sim.repo.files.items() if "ledger" in path}


def _putting_back(sim):
    files = _ledger_files(sim)
    return lambda: sim.repo.commit(files, remove=list(_ledger_files(sim)))


def _annotated(declaration, annotations):
    return {**declaration, "metadata": declaration["metadata"] | {"annotations": annotations}}


def _renamed(sim, annotations):
    """Between `ledger` and `ledger-renamed`, whichever it is called now."""
    files = _ledger_files(sim)
    old = files["ledger.yaml"]["metadata"]["name"]
    new = "ledger-renamed" if old == "ledger" else "ledger"
    metadata = {"name": new, "annotations": annotations(old)}
    files["ledger.yaml"] = {**files["ledger.yaml"], "metadata": metadata}
    if bound := files.get("ledger-binding.yaml"):
        spec = bound["spec"] | {"instanceRef": {"name": new}}
        files["ledger-binding.yaml"] = {**bound, "spec": spec}
    return files


def rename(sim, rng):
    undo = _putting_back(sim)
    moved = _renamed(sim, lambda old: {names.MOVED_FROM: old})
    sim.repo.commit(_renamed(sim, lambda old: {}))
    return rng.choice((undo, lambda: sim.repo.commit(moved)))


def move(sim, rng):
    sim.repo.commit(_renamed(sim, lambda old: {names.MOVED_FROM: old}))


def force_push(sim, rng):
    undo = _putting_back(sim)
    sim.repo.commit(remove=list(_ledger_files(sim)), force=True)
    return undo


def broken_file(sim, rng):
    undo = _putting_back(sim)
    sim.repo.commit({"ledger.yaml": "kind: [ServiceInstance"}, remove=["ledger-binding"])
    return undo


def file_renamed_to_backup(sim, rng):
    undo, files = _putting_back(sim), _ledger_files(sim)
    sim.repo.commit({f"{path}.bak": each for path, each in files.items()}, remove=list(files))
    return undo


def removal_under_a_policy(sim, rng):
    """The annotation and the removal may arrive in one poll."""
    undo, files = _putting_back(sim), _ledger_files(sim)
    annotations = files["ledger.yaml"]["metadata"].get("annotations", {})
    policy = {names.DELETION_POLICY: rng.choice(("retain", "protect"))}
    sim.repo.commit({"ledger.yaml": _annotated(files["ledger.yaml"], annotations | policy)})
    sim.run_for(rng.choice((0, 0.01, 5)))
    sim.repo.commit(remove=list(files))

    def is_back():
        return any("ledger" in key_of(obj).name for obj in sim.cluster.list("ServiceInstance"))

    def undo_and_wait():
        """Until it is back, another name for it is a new instance beside a retained one."""
        undo()
        deadline = sim.loop.time() + 600
        sim.run_until(lambda: is_back() or sim.loop.time() > deadline)

    return undo_and_wait


def namespace_deleted(sim, rng):
    cluster = sim.cluster
    namespace, token = cluster.get("Namespace", "shop"), sim.secret("token")
    stamp = {"deletionTimestamp": format_time(sim.loop.now()), "finalizers": ["kubernetes"]}
    cluster.replace({**namespace, "metadata": namespace["metadata"] | stamp})

    def contents():
        return [obj for key, obj in cluster.objects.items() if key.namespace == "shop"]

    def is_empty():
        for obj in contents():
            cluster.delete(obj)
        return not contents()

    sim.run_until(is_empty)
    cluster.lose(namespace)
    sim.run_for(rng.choice((0, 5)))
    cluster.create(plain_object(kinds.NAMESPACE, "shop"))
    sim.put_secret("token", token)


ACCIDENTS = (
    rename,
    move,
    force_push,
    broken_file,
    file_renamed_to_backup,
    removal_under_a_policy,
    namespace_deleted,
)


def restore_from_backup(sim, promises, rng):
    """Every object comes back with a new UID, with or without its status and its Secret."""
    cluster = sim.cluster
    objects = cluster.list("ServiceInstance") + cluster.list("ServiceBinding")
    settled = all(sim.standing(obj).ready and not is_deleting(obj) for obj in objects)
    settled = settled and not any("leftovers" in status_of(obj)["journal"] for obj in objects)
    with_status = not settled or rng.random() < 0.5
    if any(is_deleting(obj) for obj in objects):
        return
    sim.restart()
    promises.is_restoring = True
    if rng.random() < 0.5:
        for secret in cluster.list("Secret"):
            if key_of(secret).name != "token":
                cluster.lose(secret)
    for obj in objects:
        cluster.lose(obj)
        restored = cluster.create(obj)
        if with_status and status_of(obj):
            cluster.replace_status({**restored, "status": obj["status"]})
    promises.is_restoring = False
    if not with_status:
        # Until the broker has confirmed them again, nothing tells these IDs from a stranger's.
        def confirmed():
            current = (cluster.objects.get(key_of(obj)) for obj in objects)
            return all(not obj or _is_past_confirming(sim, obj) for obj in current)

        sim.run_until(confirmed)


def _is_past_confirming(sim, obj):
    standing = sim.standing(obj)
    behind_a_conflict = "IDConflict" in standing.reason + standing.message
    return "externalProperties" in status_of(obj) or behind_a_conflict
