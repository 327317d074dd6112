"""The fixtures of `tests/real`, and the image, which is built once."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.image import recipe
from tests.real.conftest import (
    agent,
    broker,
    cluster,
    empty_world,
    namespace,
    new_broker,
    repo,
    shared_cluster,
    world,
)
from tests.real.operating.conftest import gitea, hosted

__all__ = [
    "agent",
    "broker",
    "cluster",
    "empty_world",
    "gitea",
    "hosted",
    "namespace",
    "new_broker",
    "repo",
    "shared_cluster",
    "world",
]


@pytest.fixture(scope="session")
def image():
    if os.getuid() != 0 or shutil.which("debootstrap") is None:
        pytest.exit("Building the image needs root, and debootstrap on the PATH.", returncode=2)
    with tempfile.TemporaryDirectory(prefix="brokersync-image-") as folder:
        yield recipe.build(Path(folder))
