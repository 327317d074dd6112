"""The latest release, to measure beside today's code in the same run."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

from tests.real.upgrade.releases import RELEASES, install


@cache
def released_environ():
    """With these, `python -m agent` is the release in any folder but this repository's."""
    folder = Path(tempfile.mkdtemp(prefix="brokersync-release-"))
    atexit.register(shutil.rmtree, folder)
    return {"PYTHONPATH": str(install(RELEASES[-1], folder))}
