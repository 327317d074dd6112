"""Waiting for a condition, never for a fixed time."""

import inspect
import time

PATIENCE = 90  # Seconds. Only a failing test waits this long.


def eventually(condition, *, timeout=PATIENCE, describe=None):
    """Returns the first true value of `condition()`.

    A missing key or index, or a failed `assert`, counts as "not yet", so a condition can reach into
    a status that is not there. `describe()` adds to the failure message.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            last = condition()
        except (AssertionError, LookupError) as error:
            last = error
        else:
            if last:
                return last
        if time.monotonic() > deadline:
            lines = [f"Still not true after {timeout} s: {_source(condition)}", f"Last: {last!r}"]
            raise AssertionError("\n".join([*lines, str(describe())] if describe else lines))
        time.sleep(0.05)


def _source(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
