"""A source with too many declarations is refused before it is read, and no other source is."""

import json

import pytest
import yaml

from agent.core.read import limits
from agent.core.read.counting import certain_declarations
from agent.loops import parsing
from tests.support.trees import DB, read

LIMIT = 6
INDENTED = "".join(f"    {line}\n" for line in f"{DB}---\n{DB}".splitlines())
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: notes\n"
# With the number of declarations in each.
FILES = {
    "two documents": (f"{DB}---\n{DB.replace('orders', 'other')}", 2),
    "empty documents": (f"---\n---\n{DB}---\n# nothing\n---\n", 1),
    "Windows line ends": (f"{DB}---\n{CONFIG_MAP}".replace("\n", "\r\n"), 2),
    "JSON": (json.dumps(yaml.safe_load(DB)), 1),
    "manifests as a value": (f"{CONFIG_MAP}data:\n  all: |\n{INDENTED}", 1),
    "comments": ("".join(f"# {line}\n" for line in f"{DB}---\n{DB}".splitlines()), 0),
    "an empty List": ("apiVersion: v1\nkind: List\nmetadata: {name: all}\nitems: []\n", 0),
    "no name": ("apiVersion: v1\nkind: Config\nmetadata: {labels: {name: a}}\n", 0),
    "a null name": ("apiVersion: v1\nkind: Config\nmetadata: {name: null}\n", 0),
    "a nested header": ("values:\n  apiVersion: v1\n  kind: Pod\n  metadata: {name: a}\n", 0),
    "only text": ("'apiVersion: v1 kind: Pod'\n", 0),
}


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(limits, "DECLARATIONS", LIMIT)


def instances(count):
    return {f"db{n}.yaml": DB.replace("orders", f"db{n}") for n in range(count)}


def is_refused(files):
    return any(f"more than {LIMIT} declarations" in each.message for each in read(files).problems)


@pytest.mark.parametrize(("text", "count"), FILES.values(), ids=FILES)
def test_a_source_is_refused_only_past_the_limit(text, count):
    assert certain_declarations(text.encode()) == count
    assert not is_refused(instances(LIMIT - count) | {"more.yaml": text})
    assert is_refused(instances(LIMIT - count + 1) | {"more.yaml": text})


def test_no_file_of_a_source_past_the_limit_is_validated(monkeypatch):
    monkeypatch.setattr(parsing, "read_file", lambda name, *_: pytest.fail(f"{name} was read"))
    found = read(instances(LIMIT + 2))
    assert (found.valid, found.complete) == ({}, False)
    assert [each.file for each in found.problems] == [f"db{LIMIT}.yaml"]


def test_the_items_of_a_list_are_counted_as_they_are_read():
    items = [yaml.safe_load(text) for text in instances(LIMIT + 1).values()]
    assert is_refused({"all.yaml": yaml.dump({"apiVersion": "v1", "kind": "List", "items": items})})


@pytest.mark.parametrize("data", [b"\xff\xfe\xfd", b"kind: [", b"kind: \x01", b"? {a: b}\n: c"])
def test_what_cannot_be_parsed_counts_for_nothing(data):
    assert certain_declarations(data) == 0
