"""A new control plane, repository and broker with a running agent, and the meters on them."""

import json
import os
import re
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from agent.model import kinds
from benchmarks import workload
from benchmarks.bare_client import WATCH
from benchmarks.broker import running_broker
from benchmarks.meters import server_metric
from benchmarks.release import released_environ
from tests.support.agent import Agent
from tests.support.cluster import Cluster
from tests.support.control_plane import control_plane
from tests.support.manifests import broker_declaration
from tests.support.repository import Repository
from tests.support.served import LISTEN, Served, github_push
from tests.support.waiting import eventually

PATIENCE = 3600
_WEBHOOK_SECRET = "benchmark"
_WRITES = ("POST", "PUT", "PATCH", "APPLY", "DELETE")
_COUNTED = {kind.plural for kind in (*kinds.CUSTOM_KINDS, kinds.SECRET, kinds.EVENT)}


@contextmanager
def new_stage(pairs, *flags, released=False):
    """With namespaces for that many pairs. Git declares only the broker, which is Ready."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="brokersync-bench-")))
        cluster = stack.enter_context(closing(Cluster(stack.enter_context(control_plane()))))
        cluster.install_crds()
        for namespace in workload.namespaces(pairs):
            cluster.ensure_namespace(namespace)
        stage = Stage(folder, cluster, stack.enter_context(running_broker()), flags)
        stack.callback(stage.agent.kill)
        stage.start(released=released)
        stage.wait_until_synced()
        yield stage


class Stage:
    def __init__(self, folder, cluster, broker, flags):
        self.folder, self.cluster, self.broker, self.flags = folder, cluster, broker, flags
        self.repo = Repository(folder / "repo")
        self.repo.commit(broker_declaration("main", broker.url))
        home = cluster.namespace
        self.agent = Agent(
            folder / "agent",
            kubeconfig=cluster.kubeconfig,
            namespace=home,
            repo_url=self.repo.url,
            may_fork=False,
        )
        cluster.put_secret("webhook", {"token": _WEBHOOK_SECRET})
        self.served = None

    def start(self, *, released=False):
        """With every default, the Lease and the poll every 30 s among them."""
        flags = ("--repo", self.repo.url, "--webhook-secret", "webhook", *LISTEN, *self.flags)
        env = released_environ() if released else {}
        self.served = Served(self.agent.spawn("run", *flags, env=env))

    def stop(self):
        self.served.process.terminate()

    def push(self, *changes, repo=None):
        """Commits, and calls the webhook. Returns the time between the two."""
        repo = repo or self.repo
        repo.commit(*changes)
        pushed = time.monotonic()
        self.served.post(*github_push(repo.url, _WEBHOOK_SECRET)).raise_for_status()
        return pushed

    def sync(self, *changes):
        """The seconds from the commit until the GitSource says that all of it is Ready."""
        pushed = self.push(*changes)
        self.wait_until_synced()
        return time.monotonic() - pushed

    def wait_until_synced(self, repo=None, name="default"):
        self.wait_until_status(name, revision=(repo or self.repo).head, lastConditionState="Ready")

    def wait_until_status(self, name="default", **wanted):
        """By a watch, since polling would take a share of the cores that are being measured."""
        status = {}
        query = WATCH | {"fieldSelector": f"metadata.name={name}", "timeoutSeconds": PATIENCE}
        path = self.cluster.path("GitSource")
        with self.cluster.http.stream("GET", path, params=query, timeout=None) as events:
            for line in events.iter_lines():
                status = json.loads(line)["object"].get("status", {})
                if wanted.items() <= status.items():
                    return
        raise AssertionError(f"Still not {wanted} after {PATIENCE} s: {status}")

    def wait_until_idle(self):
        """Returns the start of the first half second in which the agent hardly ran."""

        def idle_since():
            started, before = time.monotonic(), self.cpu_seconds()
            time.sleep(0.5)
            return self.cpu_seconds() - before < 0.03 and started

        return eventually(idle_since, timeout=PATIENCE)

    def count_ready(self, kind):
        states = (each.get("status", {}) for each in self.cluster.list(kind))
        return sum(each.get("lastConditionState") == "Ready" for each in states)

    def cpu_seconds(self):
        """The agent's, with that of the Git commands that it has run."""
        fields = self._proc("stat").rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self, process=None):
        return self._counted("VmHWM", process) / 1024

    def threads(self):
        return self._counted("Threads")

    def requests(self):
        """The API server's own counts so far, of `lists`, `writes` and `writes to objects`."""
        counts = Counter()
        for sample in server_metric(self.cluster, "apiserver_request_total"):
            verb, resource = sample.labels["verb"], sample.labels["resource"]
            if resource in _COUNTED and verb == "LIST":
                counts["lists"] += int(sample.value)
            elif resource in _COUNTED and verb in _WRITES:
                counts["writes"] += int(sample.value)
                if resource not in (kinds.SOURCE.plural, kinds.EVENT.plural):
                    counts["writes to objects"] += int(sample.value)
        return counts

    def _counted(self, field, process=None):
        return int(re.search(rf"{field}:\s*(\d+)", self._proc("status", process))[1])

    def _proc(self, name, process=None):
        """By default, of the agent."""
        return Path(f"/proc/{(process or self.served.process).pid}/{name}").read_text()
