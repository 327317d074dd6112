"""How fast the console answers, on a stage that is settled."""

import re
import time

import httpx

from benchmarks import workload
from benchmarks.figures import spread
from benchmarks.stage import PATIENCE
from tests.support.waiting import eventually

_REPEATS = 9
_PAGES = {
    "the overview": "",
    "the list": "instances",
    "the list, by name": "instances?sort=name",
    "a search": "instances?q=db-77",
    "an instance": f"instances/{workload.namespace_of(1)}/db-1",
    "the marketplace": f"marketplace?namespace={workload.namespace_of(1)}",
}


def pages(stage):
    """The cluster changes before each request, so that no answer is the last one over again."""
    started, command = time.monotonic(), stage.agent.spawn("ui", "--no-open")
    link = eventually(lambda: re.search(r"http://\S+/login\?token=\S+(?=\n)", command.stdout))
    with httpx.Client(trust_env=False, timeout=PATIENCE, follow_redirects=True) as http:
        root = str(http.get(link[0]).url)
        eventually(lambda: http.get(root).status_code == httpx.codes.OK, timeout=PATIENCE)
        yield "from its start to the first page", f"{time.monotonic() - started:.1f} s"
        for name, path in _PAGES.items():
            _, *warm = (_milliseconds(stage, http, root + path) for _ in range(1 + _REPEATS))
            yield name, spread(warm, "ms", digits=0)
    yield "its peak memory", f"{stage.peak_mib(command):.0f} MiB"
    command.terminate()


def _milliseconds(stage, http, url):
    label = {"metadata": {"labels": {"looked-at": str(time.monotonic_ns())}}}
    stage.cluster.patch("ServiceInstance", "db-1", label, workload.namespace_of(1))
    reply = http.get(url)
    assert reply.status_code == httpx.codes.OK, reply.text
    return 1000 * reply.elapsed.total_seconds()
