"""Starts the command line by a fork of a process that has made its slow imports already.

Those take most of a short command's time. Each command still is a process of its own, with its own
environment, output, signals and exit code.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

_SLOW_IMPORTS = ("agent.cli.main", "agent.cli.source_flags", "agent.app", "agent.cli.one_pass")
_READ_AT_IMPORT = ("PYTHON", "SSL_CERT_")
_ASKING = threading.Lock()


def can_fork(env):
    """Not if the interpreter or an import would have behaved otherwise with this environment."""

    def early(variables):
        return {k: v for k, v in variables.items() if k.startswith(_READ_AT_IMPORT)}

    return early(env) == early(_server_environment())


def start(args, env, folder):
    """Gives the process ID. Its output goes to the files `stdout` and `stderr` in the folder."""
    return _ask({"args": args, "env": env, "folder": str(folder)})


def exit_code(pid):
    """None while it runs."""
    return _ask({"pid": pid})


@cache
def _server_environment():
    return {**os.environ, "PYTHONUNBUFFERED": "1"}


@cache
def _server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-P", __file__]
    return subprocess.Popen(command, env=_server_environment(), start_new_session=True, **pipes)


def _ask(request):
    with _ASKING:
        print(json.dumps(request), file=_server().stdin, flush=True)
        return json.loads(_server().stdout.readline())


def _serve():
    """Returns only in a child, with its request. When the tests end, all children are killed."""
    codes = {}
    while line := sys.stdin.readline():
        request = json.loads(line)
        if pid := request.get("pid"):
            if codes[pid] is None and (ended := os.waitpid(pid, os.WNOHANG))[0]:
                codes[pid] = os.waitstatus_to_exitcode(ended[1])
            print(json.dumps(codes[pid]))
        elif pid := os.fork():
            os.setpgid(pid, pid)
            codes[pid] = None
            print(pid)
        else:
            os.setpgid(0, 0)
            return request
    for pid in (pid for pid, code in codes.items() if code is None):
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
    os._exit(0)


def _become(args, env, folder):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, (name, mode) in enumerate([(os.devnull, "r"), ("stdout", "a"), ("stderr", "a")]):
        with Path(name).open(mode) as file:
            os.dup2(file.fileno(), number)
    sys.argv[1:] = args


if __name__ == "__main__":
    for module in _SLOW_IMPORTS:
        import_module(module)
    gc.freeze()
    _become(**_serve())
    import_module("agent.cli.main").main()
