"""The measurements. Each yields its figures as a name and a value."""

import json
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from statistics import median
from uuid import uuid4

from agent.model import kinds, names
from agent.model.workloads import POD
from benchmarks import workload
from benchmarks.bare_client import (
    Cost,
    create_secrets,
    create_unrelated,
    floor,
    recorded_writes,
    replay,
)
from benchmarks.broker import RETRY_AFTER
from benchmarks.figures import per_pair, spread
from benchmarks.meters import server_metric, usage
from benchmarks.stage import PATIENCE, new_stage
from tests.support.manifests import binding, instance
from tests.support.repository import Repository, isolated_environ
from tests.support.waiting import eventually

_REPEATS = 5
_COMMITS = 9
_ROUNDS = 3
_IDLE_SECONDS = 60
_SMALL_ESTATE = 100
_LEDGER = "brokersync/benchmark"
_SETTINGS_OF_INIT = (
    *("--deletion-grace", "7d", "--deprovision-window", "1h", "--verify-interval", "6h"),
    *("--ledger", _LEDGER, "--hold-in-use", "--restrict-broker-hosts"),
)


def first_sync(stage, count):
    """Leaves the stage settled at that many pairs."""
    requests, cpu = stage.requests(), stage.cpu_seconds()
    cost = _sync_pairs(stage, count)
    writes = (stage.requests() - requests)["writes"]
    yield "commit to all Ready", per_pair(cost, count)
    yield "agent's CPU", f"{1000 * (stage.cpu_seconds() - cpu) / count:.1f} ms a pair"
    yield "API writes a pair", f"{writes / count:.2f}"
    yield "broker calls a pair", f"{stage.broker.operations / count:.2f}"
    yield "peak memory", f"{stage.peak_mib():.0f} MiB"
    return cost


def large_sync(stage, count, small):
    """Between two small ones, since a machine's speed drifts."""

    def small_sync():
        with new_stage(small) as other:
            return _sync_pairs(other, small)

    before = small_sync()
    cost = yield from first_sync(stage, count)
    after = small_sync()
    yield f"{small:,} pairs before", per_pair(before, small)
    yield f"{small:,} pairs after", per_pair(after, small)
    usual = (before.seconds + after.seconds) / 2 / small
    yield "the time a pair, against their mean", f"{cost.seconds / count / usual:.2f} x"


def sync(count):
    """In rounds, since a machine's speed drifts."""
    ratios = defaultdict(list)
    for _ in range(_ROUNDS):
        lowest = floor(count)
        yield "floor", per_pair(lowest, count)
        with new_stage(count) as stage:
            ours = yield from first_sync(stage, count)
        with new_stage(count, *_SETTINGS_OF_INIT) as stage:
            safest = _sync_pairs(stage, count)
            stage.stop()  # It pushes the last outcomes as it stops.
            yield "with the settings of init", per_pair(safest, count)
            yield "commits to the ledger", stage.repo.git("rev-list", "--count", _LEDGER).strip()
        with new_stage(count, released=True) as stage:
            released = _sync_pairs(stage, count)
            yield "the release", per_pair(released, count)
        ratios["the agent against the floor"].append(ours.seconds / lowest.seconds)
        ratios["the release against the floor"].append(released.seconds / lowest.seconds)
        ratios["with the settings of init against without"].append(safest.seconds / ours.seconds)
    for name, values in ratios.items():
        yield name, spread(values, "x")


def replayed_writes(count):
    """What the agent's writes cost with no agent and no broker."""
    with new_stage(1) as stage:
        version = stage.cluster.get("GitSource", "default")["metadata"]["resourceVersion"]
        stage.sync(workload.pair(0))
        writes = recorded_writes(stage.cluster, version)
    ratios = []
    for _ in range(_ROUNDS):
        lowest, replayed = floor(count), replay(count, writes)
        yield "floor", per_pair(lowest, count)
        yield "the agent's writes", per_pair(replayed, count)
        ratios.append(replayed.seconds / lowest.seconds)
    yield "those writes against the floor", spread(ratios, "x")


def _sync_pairs(stage, count):
    stage.repo.write(*workload.pairs(count))  # Now, so that it does not count as idle time.
    before = usage(stage.cluster)
    cost = Cost(stage.sync(), usage(stage.cluster).since(before))
    stage.wait_until_idle()
    assert stage.count_ready("ServiceInstance") == stage.count_ready("ServiceBinding") == count
    return cost


def stored_size(stage):
    for kind in (kinds.INSTANCE, kinds.BINDING):
        obj = stage.cluster.get(kind.name, "db-0", workload.namespace_of(0))
        yield f"one {kind.name}", f"{len(json.dumps(obj, separators=(',', ':'))):,} bytes"
    [size] = server_metric(stage.cluster, "apiserver_storage_size_bytes")
    yield "etcd's file", f"{size.value / 2**20:.0f} MiB"


def one_line_commit(stage):
    """In turns with the same commit to a small estate, in a cluster of its own."""
    with new_stage(_SMALL_ESTATE) as small:
        small.sync(*workload.pairs(_SMALL_ESTATE))
        requests = stage.requests()
        turns = [[_delay_of_edit(each, n) for each in (stage, small)] for n in range(_COMMITS)]
    writes = (stage.requests() - requests)["writes to objects"]
    among_many, among_few = zip(*turns, strict=True)
    yield "webhook to broker call", spread(among_many, digits=3)
    yield f"the same among {_SMALL_ESTATE} pairs", spread(among_few, digits=3)
    yield "the ratio of the medians", f"{median(among_many) / median(among_few):.2f} x"
    yield "writes to objects, a commit", f"{writes / _COMMITS:g}"


def _delay_of_edit(stage, number):
    pushed = stage.push(workload.pair(number, storage=20))
    stage.wait_until_synced()
    stage.wait_until_idle()
    return stage.broker.calls["update"][number] - pushed


def idle_polls(stage):
    requests, cpu = stage.requests(), stage.cpu_seconds()
    time.sleep(_IDLE_SECONDS)
    share, made = (stage.cpu_seconds() - cpu) / _IDLE_SECONDS, stage.requests() - requests
    yield f"{_IDLE_SECONDS} s of polling", f"{made['writes']} writes, {made['lists']} LISTs"
    yield "share of a core", f"{share:.2%}"


def restart(stage):
    """The release goes last, on the same objects. Each starts without its clone, then with it."""
    yield "peak memory before the restart", f"{stage.peak_mib():.0f} MiB"
    for released in (False, True):
        if released:
            stage.stop()
            _start(stage, released)  # Unmeasured, since it rewrites each status in its own form.
        for keeps_cache in (False, True):
            stage.stop()
            if not keeps_cache:
                shutil.rmtree(stage.agent.cache)
            who = "the release" if released else "the agent"
            yield (
                f"{who}, {'with' if keeps_cache else 'without'} its cache",
                _start(stage, released),
            )


def _start(stage, released):
    # The answer to this shows that the new process has compared all of Git with the cluster.
    request = str(uuid4())
    asked = {"metadata": {"annotations": {names.SYNC_REQUEST: request}}}
    stage.cluster.patch("GitSource", "default", asked)
    requests, operations, started = stage.requests(), stage.broker.operations, time.monotonic()
    stage.start(released=released)
    stage.wait_until_status(lastHandledSyncRequest=request)
    compared, idle = time.monotonic() - started, stage.wait_until_idle() - started
    return (
        f"compared after {compared:.1f} s, idle after {idle:.1f} s, {stage.peak_mib():.0f} MiB,"
        f" {stage.broker.operations - operations} broker operations,"
        f" {(stage.requests() - requests)['writes to objects']} writes to objects"
    )


def diff(count):
    with new_stage(count) as stage:
        stage.sync(*workload.pairs(count))
        stage.stop()
        stage.repo.write(workload.pair(0, storage=20))
        plane, files = stage.cluster.plane, stage.repo.path
        ours = _timed(_brokersync("diff", files), env=stage.agent.env, expect=1)
        kubectl = [plane.bin / "kubectl", f"--cache-dir={stage.folder / 'kubectl'}", "diff"]
        options = ["--server-side", "--force-conflicts", "--recursive", "--filename", files]
        theirs = _timed([*kubectl, *options], env=stage.agent.env, expect=1)
    yield "brokersync diff", f"{ours:.1f} s"
    yield "kubectl diff --server-side", f"{theirs:.1f} s, {theirs / ours:.1f} x as long"


def asynchronous(count):
    with new_stage(count) as stage:
        seconds = stage.sync(*workload.pairs(count, plan="slow", bound=False))
        gaps = stage.broker.poll_gaps
        yield "commit to all Ready", f"{seconds:.1f} s"
        yield "most in flight together", stage.broker.most_in_flight
        yield f"gaps after Retry-After: {RETRY_AFTER}", spread(gaps)


def unrelated_secrets(count):
    return _memory_for(lambda cluster: create_secrets(cluster, count, 10 * 1024))


def unrelated_pods(count):
    """Twice that many, in one namespace, while a binding makes the agent follow them."""
    restarting = binding("db", namespace="default", annotations={names.RESTART_CONSUMERS: "true"})
    return _memory_for(
        lambda cluster: create_unrelated(cluster, 2 * count, POD, workload.pod),
        instance("db", namespace="default"),
        restarting,
    )


def _memory_for(create, *declarations):
    def peak_after_restart():
        stage.stop()
        stage.start()
        stage.sync()
        stage.wait_until_idle()
        return stage.peak_mib()

    with new_stage(0) as stage:
        stage.sync(*declarations)
        without = peak_after_restart()
        create(stage.cluster)
        stage.wait_until_idle()
        yield "peak memory without them", f"{without:.0f} MiB"
        yield "more, if they arrive later", f"{stage.peak_mib() - without:.0f} MiB"
        yield "more, if they are there at the start", f"{peak_after_restart() - without:.0f} MiB"


def fairness(count):
    """A second source adds one pair at the same broker, while the first one's commit is synced."""
    with new_stage(count + _REPEATS) as stage:
        small = Repository(stage.folder / "small")
        source = {"apiVersion": kinds.OWN_API, "kind": "GitSource", "metadata": {"name": "small"}}
        stage.cluster.create(source | {"spec": {"repository": small.url, "allowEmpty": True}})
        stage.wait_until_synced(small, "small")
        stage.push(*workload.pairs(count))
        delays, provisions = [], stage.broker.calls["provision"]
        eventually(lambda: provisions, timeout=PATIENCE)
        while len(delays) < _REPEATS and len(stage.broker.calls["bind"]) < count:
            pushed = stage.push(workload.pair(count + len(delays)), repo=small)
            stage.wait_until_synced(small, "small")
            delays.append(time.monotonic() - pushed)
            time.sleep(1)  # Webhooks that come closer together are served as one.
        yield "a small commit to Ready, during a large one", spread(delays)


def _brokersync(*args):
    return [sys.executable, "-m", "agent", *args]


def _timed(command, env=None, expect=0):
    env = (env or isolated_environ()) | {"NO_PROXY": "127.0.0.1"}
    started = time.monotonic()
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == expect, done.stdout + done.stderr
    return time.monotonic() - started
