"""A reader that has seen earlier commits finds what a new reader finds."""

import random

import pytest

from agent.core.read import amending, limits
from agent.loops import reading
from agent.loops.reading import Reader
from agent.model.errors import PermanentError
from tests.support.trees import BINDING, DB, link, source_file, tree

FOLDERS = ("", "a/", "a/b/", "a-b/", "a.yaml.d/", ".hidden/", "a/templates/")
NAMES = ("x.yaml", "y.yml", "z.json", "b.yaml", "notes.txt", ".x.yaml")
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: orders, namespace: shop}\n"
FLAWED = (
    "{[",
    "",
    "# Only a comment.\n",
    DB.replace("clusterServicePlanExternalName", "plan"),
    DB.replace("small", "ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]"),
    DB.replace("metadata:\n", "metadata:\n  annotations: {brokersync.dev/typo: x}\n"),
    DB + "status: {}\n",
)
STEERING = (
    ("a/.brokersyncignore", "x.yaml\nb/\n"),
    (".brokersyncignore", "*.yml\n"),
    ("a/Chart.yaml", "name: chart\n"),
    ("a/link.yaml", link("../x.yaml")),
    ("a/folder", link("../a-b")),
    ("a/module", source_file("commit", is_submodule=True)),
)


def edited(files, rng):
    files, chance = dict(files), rng.random()
    path = rng.choice(FOLDERS) + rng.choice(NAMES)
    if chance < 0.04:
        files.update([rng.choice(STEERING)])
    elif chance < 0.08:
        files[path] = rng.choice(FLAWED)
    elif chance < 0.3:
        files = {p: c for p, c in files.items() if c not in FLAWED and (p, c) not in STEERING}
    elif chance < 0.55 and files:
        content = files.pop(rng.choice(sorted(files)))
        files |= {path: content} if chance < 0.4 else {}
    else:
        texts = rng.choices((DB, BINDING, CONFIG_MAP), k=rng.randint(1, 2))
        named = (t.replace("orders", "N", 1).replace("app", "N") for t in texts)
        files[path] = "---\n".join(t.replace(": N", f": n{rng.randrange(200)}") for t in named)
    return files


def outcome(reader, files, path):
    try:
        found = reader.read(tree(files), path)
    except PermanentError as error:
        return str(error)
    return found, list(found.valid.values())  # Their order is that of the writes.


@pytest.mark.parametrize(("path", "limit"), [("", 1000), ("a", 1000), ("a/b", 1000), ("", 9)])
def test_any_history_is_read_as_its_last_commit(path, limit, monkeypatch):
    amendments = []

    def amended(*arguments):
        amendments.append(amending.amended(*arguments))
        return amendments[-1]

    monkeypatch.setattr(reading, "amended", amended)
    monkeypatch.setattr(limits, "DECLARATIONS", limit)
    for seed in range(6):
        rng, reader, files = random.Random(seed), Reader(), {}
        for commit in range(40):
            for _ in range(rng.randint(1, 3)):
                files = edited(files, rng)
            assert outcome(reader, files, path) == outcome(Reader(), files, path), (seed, commit)
    assert 20 < sum(map(bool, amendments)) < len(amendments)
