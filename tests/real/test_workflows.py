"""The project's GitHub workflows, and the one that `init` writes."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from agent.sandbox import programs
from tests.support.in_process import brokersync

PROJECT = Path(__file__).parents[2]
RELEASE = yaml.safe_load((PROJECT / ".github/workflows/release.yml").read_text())
VERSION = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["version"]
CHART = "deploy/chart/Chart.yaml"


def assert_actionlint_passes(repository):
    tools = programs.install("actionlint", "shellcheck")
    command = [tools / "actionlint", f"-shellcheck={tools / 'shellcheck'}"]
    done = subprocess.run(command, cwd=repository, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_projects_workflows_pass_actionlint(repo):
    shutil.copytree(PROJECT / ".github", repo.path / ".github")
    assert_actionlint_passes(repo.path)


@pytest.mark.parametrize("path", ["services", "clusters/eu west"])
def test_the_workflow_that_init_writes_passes_actionlint(repo, path):
    assert brokersync("init", repo.path, "--forge=github", f"--path={path}").exit_code == 0
    assert_actionlint_passes(repo.path)


def check_tag(tag, checkout=PROJECT):
    script = RELEASE["jobs"]["version"]["steps"][-1]["run"]
    env = {"PATH": os.environ["PATH"], "GITHUB_REF_NAME": tag}
    command = ["bash", "-ec", script]
    return subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)


def test_only_the_tag_of_the_current_version_is_released():
    tags = [f"v{VERSION}", f"v{VERSION}1", f"v{VERSION[:-2]}", f"v{VERSION}-rc.1", "v"]
    assert [tag for tag in tags if check_tag(tag).returncode == 0] == [f"v{VERSION}"]


@pytest.mark.parametrize(
    ("file", "start"),
    [("pyproject.toml", 'version = "'), (CHART, "version: "), (CHART, "appVersion: ")],
)
def test_a_release_is_refused_if_any_one_version_differs(repo, file, start):
    texts = {name: (PROJECT / name).read_text() for name in ("pyproject.toml", CHART)}
    repo.write(texts | {file: texts[file].replace(f"\n{start}", f"\n{start}9")})
    refused = check_tag(f"v{VERSION}", repo.path)
    assert refused.returncode == 1
    assert f"in {file}: {start}{VERSION}" in refused.stdout


def test_only_the_last_job_of_a_release_may_write_and_it_waits_for_all_others():
    jobs = RELEASE["jobs"]
    assert RELEASE["permissions"] == {"contents": "read"}
    granted = {name: job["permissions"] for name, job in jobs.items() if "permissions" in job}
    assert granted == {"publish": {"contents": "write"}}
    awaited = jobs["publish"]["needs"]
    assert {*awaited, *(jobs[name]["needs"] for name in awaited)} == jobs.keys() - {"publish"}
