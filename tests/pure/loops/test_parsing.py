"""Several processes find what one does."""

import shutil
from pathlib import Path

import pytest

from agent.loops import parsing
from agent.loops.reading import Reader
from tests.support.examples import EXAMPLES
from tests.support.trees import DB


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "_FILES_A_TASK", 2)
    shutil.copy(EXAMPLES / "sops/orders.yaml", tmp_path / "encrypted.yaml")
    files = {f"db{n}": DB.replace("orders", f"db{n}") for n in range(6)}
    files |= {"again": files["db5"], "broken": "a: [", "typo": DB.replace("spec", "spek")}
    for name, text in files.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    return tmp_path


def test_declarations_problems_and_lines_are_the_same(folder, monkeypatch):
    one = Reader().read_paths([folder])
    here, read_file = [], parsing.read_file
    monkeypatch.setattr(parsing, "read_file", lambda *args: here.append(args) or read_file(*args))
    several = Reader(processes=2).read_paths([folder])
    assert here == []
    assert several == one
    assert len(one.valid) >= 5
    assert {Path(each.file).stem for each in one.problems} >= {"again", "broken", "db5", "typo"}
    for ours, theirs in zip(one.valid.values(), several.valid.values(), strict=True):
        assert (ours.key, dict(ours.lines)) == (theirs.key, dict(theirs.lines))
