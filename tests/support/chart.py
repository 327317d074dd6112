"""Runs the real Helm on the chart."""

import json
import subprocess
import tempfile
from pathlib import Path

import yaml

from agent.sandbox import programs

DEPLOY = Path(__file__).parents[2] / "deploy"
HOME = "brokersync"


def helm(*args, values=None, check=True):
    command = [programs.install("kubernetes-helm") / "helm", *args, f"--namespace={HOME}"]
    done = subprocess.run(
        [*command, *(["--values=-"] if values else [])],
        input=json.dumps(values),
        env={"HOME": tempfile.gettempdir()},
        capture_output=True,
        text=True,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def render(check=True, only=None, **values):
    """The objects by kind. `only` names one template."""
    chart = ["template", "brokersync", DEPLOY / "chart", "--kube-version=1.34.0"]
    chart += [f"--show-only=templates/{only}"] if only else []
    done = helm(*chart, values=values, check=check)
    return {obj["kind"]: obj for obj in yaml.safe_load_all(done.stdout) if obj} or done.stderr
