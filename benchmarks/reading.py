"""The measurements of reading sources. Each yields its figures as a name and a value."""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import yaml

import agent
from agent.core.read import limits
from agent.model import kinds
from benchmarks import workload
from benchmarks.figures import spread
from benchmarks.release import released_environ
from benchmarks.stage import PATIENCE, new_stage
from tests.support.repository import Repository, isolated_environ

_REPEATS = 5
_SOURCES = 100
_WATCHED_SECONDS = 35  # So that each source is polled once.
_REFUSAL = f"more than {limits.DECLARATIONS:,} declarations"


def validate(count):
    """The two take turns, since a machine's speed drifts."""
    with tempfile.TemporaryDirectory(prefix="brokersync-bench-") as folder:
        repo = _repository_of(count, Path(folder))
        [file] = workload.pair(0)
        yield "one file", spread([_validate(repo, file, "2 valid") for _ in range(_REPEATS)])
        ours, theirs, summary = [], [], f"{2 * count} valid declarations, 0 errors"
        for _ in range(_REPEATS):
            theirs.append(_validate(repo, ".", summary, released=True))
            ours.append(_validate(repo, ".", summary))
    yield f"{2 * count:,} declarations", spread(ours)
    yield "the release", spread(theirs)
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    yield "against the release (at most 0.5)", spread(ratios, "x")


def over_the_limit(_):
    """One pair too many, with a file for each pair."""
    with tempfile.TemporaryDirectory(prefix="brokersync-bench-") as folder:
        repo = _repository_of(limits.DECLARATIONS // 2 + 1, Path(folder))
        ours = [_validate(repo, ".", _REFUSAL)]
        theirs = _validate(repo, ".", _REFUSAL, released=True)
        ours += (_validate(repo, ".", _REFUSAL) for _ in range(2))
    yield "validate refuses it", spread(ours)
    yield "the release", f"{theirs:.1f} s"
    yield "against the release (at most 0.2)", f"{statistics.median(ours) / theirs:.2f} x"


def idle_sources(_):
    """Each has a repository of its own with one pair, and is polled every 30 s."""
    with new_stage(_SOURCES) as stage:
        repos = {f"team-{n}": Repository(stage.folder / f"team-{n}") for n in range(_SOURCES)}
        for number, (name, repo) in enumerate(repos.items()):
            repo.commit(workload.pair(number))
            source = {"apiVersion": kinds.OWN_API, "kind": "GitSource", "metadata": {"name": name}}
            stage.cluster.create(source | {"spec": {"repository": repo.url}})
        for name, repo in repos.items():
            stage.wait_until_synced(repo, name)
        threads, children, cpu, started = [], [], stage.cpu_seconds(), time.monotonic()
        while time.monotonic() - started < _WATCHED_SECONDS:
            threads.append(stage.threads())
            children.append(_children_of(stage.served.process.pid))
            time.sleep(0.1)
        share = (stage.cpu_seconds() - cpu) / (time.monotonic() - started)
        yield "threads (at most 20)", spread(threads, "threads", digits=0)
        yield "child processes", spread(children, "processes", digits=0)
        yield "peak memory (at most 150 MiB)", f"{stage.peak_mib():.0f} MiB"
        yield "share of a core, with Git's", f"{share:.1%}"


def _repository_of(count, folder):
    """Nothing is committed."""
    repo = Repository(folder / "repo")
    for number in range(count):
        [(path, pair)] = workload.pair(number).items()
        repo.write({path: yaml.dump_all(pair, Dumper=yaml.CSafeDumper, sort_keys=False)})
    compileall.compile_dir(Path(agent.__file__).parent, quiet=1)  # As pip has done for the release.
    return repo


def _validate(repo, path, expected, *, released=False):
    env = isolated_environ() | (released_environ() if released else {})
    command = [sys.executable, "-m", "agent", "validate", path]
    started = time.monotonic()
    done = subprocess.run(
        command, cwd=repo.path, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert expected in done.stdout, done.stdout + done.stderr
    return time.monotonic() - started


def _children_of(pid):
    count = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # It has ended meanwhile.
            count += int(stat.read_text().rpartition(")")[2].split()[1]) == pid
    return count
