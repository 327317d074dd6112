"""The command line without a new process, for commands that need no cluster."""

import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import pytest

from agent.cli.main import main


class Result(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def brokersync(*arguments, **env):
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        patch("sys.argv", ["brokersync", *map(str, arguments)]),
        patch.dict(os.environ, env),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    return Result(ending.value.code or 0, stdout.getvalue(), stderr.getvalue())
