"""Parses files, in several processes if there are enough files to pay for those."""

import os
import signal
import threading
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import Final

from agent.core.read import limits
from agent.core.read.files import Grammar, read_file
from agent.core.read.findings import Findings, refusal
from agent.core.read.selection import too_large
from agent.model.declarations import SourceFile, Tree

_FILES_A_TASK: Final = 250


def parse_file(name: str, file: SourceFile, grammar: Grammar) -> Findings:
    data = file.load()
    if len(data) > limits.FILE_BYTES:  # A pipe does not tell its size.
        return refusal(name, too_large())
    return read_file(name, data, grammar)


def parse_files(files: Tree, grammar: Grammar, processes: int) -> Generator[Findings, None, None]:
    """In the order of `files`. For several processes, those must be on disk."""
    if (processes := min(processes, len(files) // _FILES_A_TASK)) < 2:
        yield from (parse_file(name, file, grammar) for name, file in files.items())
        return
    from concurrent.futures import ProcessPoolExecutor

    parse = partial(parse_file, grammar=replace(grammar, shares_parts=False))
    with ProcessPoolExecutor(processes, initializer=_end_with_the_parent) as pool:
        yield from pool.map(parse, files, files.values(), chunksize=_FILES_A_TASK)


def _end_with_the_parent() -> None:
    """Left alone, a worker prints a traceback at Ctrl-C, and outlives a parent that is killed."""
    from multiprocessing import parent_process

    def wait() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
