"""`diff` and `marketplace` against a real cluster, as a pull request's job runs them."""

import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qs

import pytest
import yaml

from agent.files.shipped import examples_folder
from tests.support.agent import QUICK
from tests.support.in_process import brokersync
from tests.support.manifests import binding, instance
from tests.support.reports import check_against_schema
from tests.support.repository_states import next_state
from tests.support.web_stub import web_stub

CI = examples_folder() / "ci"


@pytest.fixture
def reader(world):
    """A kubeconfig with only the rights that the example gives."""
    cluster = world.cluster
    cluster.ensure_namespace("brokersync")
    for obj in yaml.safe_load_all((CI / "reader.yaml").read_text()):
        cluster.apply(obj)
    return cluster.kubeconfig_for("brokersync-reader", "brokersync")


def test_a_reader_gets_the_whole_report_with_no_secret_and_no_broker(world, reader, new_broker):
    for name, usd in (("small", 5), ("medium", 40)):
        costs = [{"amount": {"usd": usd}, "unit": "MONTHLY"}]
        world.broker.plan(name).update(free=False, metadata={"costs": costs})
    world.broker.service()["allow_context_updates"] = True
    world.cluster.put_secret("values", {"all": '{"adminKey": "hunter2"}'})
    secret = {"parametersFrom": [{"secretKeyRef": {"name": "values", "key": "all"}}]}
    world.repo.commit(instance("orders", **secret), binding("app", "orders"), instance("same"))
    world.repo.commit(instance("old"), binding("old"))
    world.agent.sync(*QUICK)

    stranger = new_broker(name="queue")
    world.repo.remove("old", "old-binding")
    world.repo.write(
        instance("orders", "medium", **secret), world.broker_declaration(stranger, "q")
    )
    world.broker.calls.clear()
    audit = world.cluster.audit()
    diff = world.agent.cli("diff", world.repo.path, "-o", "json", "--kubeconfig", reader, expect=1)

    assert (audit.writes(), len(world.broker.calls), len(stranger.calls)) == ([], 0, 0)
    assert "secrets" not in {each.resource for each in audit.reads()}
    check_against_schema(report := diff.json)
    assert [(each["name"], each["operations"], each["secrets"]) for each in report["changes"]] == [
        ("old", ["deprovision"], ["old"]),
        ("old", ["unbind"], ["old"]),
        ("q", [], []),
        ("orders", ["update"], ["app"]),
    ]
    assert [each["path"] for each in report["changes"][3]["fields"]] == [
        "spec.clusterServicePlanExternalName"
    ]
    assert report["cost"] == [{"currency": "USD", "unit": "month", "amount": 30}]
    assert "Parameters that come from Secrets" in {each["message"] for each in report["unchecked"]}
    assert "hunter2" not in diff.logs

    catalog = world.agent.folder / "catalog.json"
    listed = world.agent.cli("marketplace", "-o", "json", "--kubeconfig", reader, expect=0)
    catalog.write_text(listed.stdout)
    world.repo.write(instance("typo", "medum"))
    checked = brokersync("validate", world.repo.path, "--catalog", catalog, "-o", "json")
    assert [each["suggestion"] for each in checked.json["problems"]] == ["did you mean `medium`?"]


def test_for_random_pairs_of_states_a_real_sync_makes_the_calls_that_the_diff_named(world):
    rng, state, seen = random.Random(4), {}, Counter()
    world.agent.sync(*QUICK)
    for edits in (10, 5, 5):
        before, state = state, next_state(rng, state, edits)
        world.repo.commit(state, remove=before)
        check_against_schema(report := world.agent.diff().json)
        free = [each for each in report["changes"] if not (each["hold"] or each["blocked"])]
        foretold = Counter(call for each in free for call in each["operations"])
        world.broker.calls.clear()
        world.agent.sync(*QUICK, expect=None)
        assert Counter(world.broker.operations()) == foretold
        seen += foretold
    assert len(seen) == 5


def test_the_example_workflows_post_the_report_and_fail_only_on_errors(world, reader, tmp_path):
    world.repo.commit(instance("orders"), instance("users"))
    world.agent.sync(*QUICK)
    world.repo.switch("proposal")
    world.repo.remove("orders")
    world.repo.git("remote", "add", "origin", world.repo.url)
    (tmp_path / "gh").write_text(f'#!/bin/sh\ncat "$5" >> {tmp_path}/comments\n')
    (tmp_path / "gh").chmod(0o755)
    path = os.pathsep.join((str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]))

    def run(*scripts, **env):
        env = world.agent.env | {"PATH": path, "FOLDER": ".", "NO_PROXY": "127.0.0.1"} | env
        command = ["bash", "-ec", "\n".join(scripts)]
        return subprocess.run(command, cwd=world.repo.path, env=env, capture_output=True, text=True)

    steps = yaml.safe_load((CI / "github.yml").read_text())["jobs"]["diff"]["steps"]
    scripts = [step["run"] for step in steps if "id" in step]
    github = {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(tmp_path / "output")}
    done = run(*scripts, READER_KUBECONFIG=reader.read_text(), PULL_REQUEST="1", **github)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("::warning title=brokersync::This deprovisions")
    assert "**deprovision: its data is destroyed**" in (tmp_path / "comments").read_text()

    if not shutil.which("curl"):
        pytest.skip("GitLab's job needs curl")
    world.repo.commit(instance("users", "unknown"))
    with web_stub(201) as gitlab:
        done = run(
            *yaml.safe_load((CI / "gitlab.yml").read_text())["services:diff"]["script"],
            READER_KUBECONFIG=str(reader),
            CI_API_V4_URL=gitlab.url,
            CI_MERGE_REQUEST_TARGET_BRANCH_NAME="main",
        )
    [note] = gitlab.requests
    assert "has no plan `unknown`" in parse_qs(note.body.decode())["body"][0]
    assert (done.returncode, (world.repo.path / "report.html").exists()) == (1, True)
