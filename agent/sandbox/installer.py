"""The process that `programs.install` starts. Its arguments are a prefix and package specs."""

import asyncio
import os
import sys
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

from agent.sandbox.programs import NO_BUILD_STATUS


async def install(prefix: Path, specs: list[str]) -> int:
    on_terminal = sys.stderr.isatty()
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=prefix.parent / "index", show_progress=on_terminal),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=prefix.parent / "packages", show_progress=on_terminal
        )
    except Exception as error:  # Rattler's errors share no other base class.
        print(error, flush=True)
        return NO_BUILD_STATUS if isinstance(error, SolverError) else 1
    return 0


if __name__ == "__main__":
    # Skips the interpreter's shutdown, which races with rattler's native threads.
    os._exit(asyncio.run(install(Path(sys.argv[1]), sys.argv[2:])))
