import os
from pathlib import Path

import pytest

from agent.model.commits import Commit
from agent.model.errors import PermanentError
from tests.support.git_tools import command_lines, contents, empty_repository


def test_every_kind_of_ref_gives_its_commit(origin, mirror):
    first = origin.commit({"a": "1"})
    origin.git("tag", "light")
    origin.git("tag", "-a", "-m", "Release", "v1")
    origin.git("branch", "team/cafe")
    origin.git("update-ref", "refs/pull/1/head", first)
    pinned = origin.commit({"a": "2"})
    head = origin.commit({"a": "3"})
    origin.git("branch", "cafe")
    expected = {
        pinned[:8].upper(): pinned,
        pinned: pinned,
        **dict.fromkeys(["", "HEAD", "main", "refs/heads/main", "cafe"], head),
        **dict.fromkeys(["light", "v1", "refs/tags/v1", "team/cafe", "refs/pull/1/head"], first),
    }
    assert {ref: mirror.fetch(ref).sha for ref in expected} == expected
    assert mirror.fetch("main") == Commit(head, "author@example.com")


def test_a_commit_is_found_at_a_server_that_hands_out_only_refs(origin, mirror, home):
    (home / ".gitconfig").write_text("[protocol]\nversion = 0\n")
    old = origin.commit({"a": "1"})
    origin.commit({"a": "2"})
    assert mirror.fetch(old).sha == old


def test_a_name_that_is_both_branch_and_tag_is_refused(origin, mirror):
    origin.commit()
    origin.git("tag", "main")
    with pytest.raises(PermanentError, match="write refs/heads/main or refs/tags/main"):
        mirror.fetch("main")


@pytest.mark.parametrize(
    ("ref", "message"),
    [
        ("mian", "did you mean 'main'"),
        ("refs/other/x", "no branch or tag"),
        ("0123abc", "no branch, tag or commit"),
        ("1" * 40, "no branch, tag or commit"),
        ("of-a-tree", "is no commit"),
        ("--upload-pack=x", "not a valid ref"),
        ("main:other", "not a valid ref"),
        ("ma*", "not a valid ref"),
        ("main\n", "not a valid ref"),
    ],
)
def test_a_ref_that_names_no_commit_is_refused(origin, mirror, ref, message):
    origin.commit({"a": "1"})
    origin.git("tag", "of-a-tree", "HEAD^{tree}")
    with pytest.raises(PermanentError, match=message):
        mirror.fetch(ref)


def test_an_empty_repository_or_a_deleted_branch_is_an_error(origin, mirror):
    with pytest.raises(PermanentError, match="no default branch"):
        mirror.fetch("")
    origin.commit()
    origin.git("branch", "draft")
    mirror.fetch("draft")
    origin.git("branch", "-D", "draft")
    with pytest.raises(PermanentError, match="no branch or tag"):
        mirror.fetch("draft")


def test_a_force_push_is_followed_and_can_be_told_from_an_ordinary_one(origin, mirror):
    base = origin.commit({"a": "1"})
    replaced = origin.commit({"a": "2"})
    mirror.fetch("main")
    amended = origin.commit({"a": "3"}, amend=True)
    assert mirror.fetch("main").sha == amended
    ancestry = mirror.ancestry(amended)
    assert ancestry[amended].parents == (base,)
    assert base in ancestry and replaced not in ancestry


def test_a_relative_path_keeps_its_meaning(origin, mirror_of, monkeypatch, home):
    sha = origin.commit()
    monkeypatch.chdir(origin.path.parent)
    mirror = mirror_of("origin")
    monkeypatch.chdir(home)
    assert mirror.fetch("").sha == sha


def test_a_shallow_checkout_can_be_read_from_inside_a_hook(
    origin, mirror_of, tmp_path, monkeypatch
):
    origin.commit({"a": "1"})
    origin.commit({"b": "2"})
    origin.git("clone", "--depth=1", f"file://{origin.path}", tmp_path / "shallow")
    monkeypatch.setenv("GIT_DIR", str(origin.path / ".git"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(origin.path / ".git/objects"))
    mirror = mirror_of(f"file://{tmp_path}/shallow")
    assert contents(mirror.tree(mirror.fetch("").sha)) == {"a": "1", "b": "2"}


def test_a_sha256_repository_can_be_read(mirror_of, tmp_path):
    origin = empty_repository(tmp_path / "modern", "sha256")
    sha = origin.commit({"a": "1"})
    mirror = mirror_of(origin.path)
    assert contents(mirror.tree(mirror.fetch(sha[:7]).sha)) == {"a": "1"}


def test_odd_file_names_survive(origin, mirror):
    names = ["a b/é.yaml", "tab\there", "\nnew\nline", '"quoted"', "-dash", ":colon", "*"]
    origin.commit({name: name for name in names} | {os.fsdecode(b"latin-\xe9"): ""})
    sha = mirror.fetch("").sha
    expected = {name: name for name in names} | {"latin-\\xe9": ""}
    assert contents(mirror.tree(sha)) == expected
    assert {change.path for change in next(mirror.history(sha)).changes} == set(expected)
    assert [change.path for change in next(mirror.history(sha, "*")).changes] == ["*"]


def test_links_and_submodules_are_marked(origin, mirror):
    (origin.path / "link").symlink_to("/outside")
    (origin.path / "module").mkdir()
    origin.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    origin.commit({"file": "four"})
    sha = mirror.fetch("").sha
    tree = mirror.tree(sha)
    assert {path: (file.size, file.is_link, file.is_submodule) for path, file in tree.items()} == {
        "file": (4, False, False),
        "link": (8, True, False),
        "module": (0, False, True),
    }
    assert tree["link"].load() == b"/outside"
    assert {change.path: change.after for change in next(mirror.history(sha)).changes} == tree


def story(mirror, path):
    def text(file):
        return file and file.load().decode()

    return [
        (commit.sha, {c.path: (text(c.before), text(c.after)) for c in commit.changes})
        for commit in mirror.history(mirror.fetch("").sha, path)
    ]


@pytest.mark.parametrize("path", ["prod", "./prod/", "/prod"])
def test_history_lists_changes_under_a_path_newest_first(origin, mirror, path):
    added = origin.commit({"prod/a": "1", "production": "x"})
    origin.commit({"production": "y"})
    edited = origin.commit({"prod/a": "2"})
    moved = origin.move("prod/a", "prod/b", author="other@example.com")
    assert story(mirror, path) == [
        (moved, {"prod/a": ("2", None), "prod/b": (None, "2")}),
        (edited, {"prod/a": ("1", "2")}),
        (added, {"prod/a": (None, "1")}),
    ]
    assert next(mirror.history(moved)).author_email == "other@example.com"


def test_a_path_outside_the_repository_is_refused(origin, mirror):
    origin.commit({"a": "1"})
    with pytest.raises(PermanentError, match="outside the repository"):
        story(mirror, "prod/../..")


def test_a_merge_lists_only_what_it_changed_itself(origin, mirror):
    def commit_on(day, files):
        origin.commit(files)
        date = f"GIT_COMMITTER_DATE=2020-01-0{day}T00:00:00Z"
        origin.git("-c", f"alias.redate=!{date} git commit --amend --no-edit", "redate")
        return origin.head

    base = commit_on(2, {"shared": "base"})
    origin.git("switch", "-c", "side")
    side = commit_on(1, {"side": "1"})  # Its clock is behind, and it still precedes its parent.
    origin.git("switch", "main")
    main = commit_on(3, {"main": "1"})
    origin.git("merge", "--no-commit", "side")
    merge = commit_on(4, {"shared": "merged"})
    assert story(mirror, "") == [
        (merge, {"shared": ("base", "merged")}),
        (main, {"main": (None, "1")}),
        (side, {"side": (None, "1")}),
        (base, {"shared": (None, "base")}),
    ]
    assert story(mirror, "side") == [(side, {"side": (None, "1")})]


def test_a_walk_that_is_closed_early_leaves_no_process(origin, mirror, cache):
    origin.commit({f"{number:0200}": "" for number in range(600)})  # More than a pipe holds.
    origin.commit({"a": "1"})
    walk = mirror.history(mirror.fetch("").sha)
    next(walk)
    assert any("diff-tree" in line for line in command_lines(str(cache)))
    walk.close()
    assert not any("diff-tree" in line for line in command_lines(str(cache)))


def test_descriptors_and_children_stay_flat(origin, mirror, cache):
    def sync(number):
        origin.commit({"a": str(number)})
        sha = mirror.fetch("main").sha
        assert contents(mirror.tree(sha)) == {"a": str(number)}
        next(mirror.history(sha))
        return len(list(Path("/proc/self/fd").iterdir())), len(command_lines(str(cache)))

    descriptors, children = sync(0)
    for number in range(1, 8):
        now = sync(number)
        assert now[0] <= descriptors
        assert now[1] == children
    mirror.close()
    assert command_lines(str(cache)) == []


def test_a_tree_that_is_derived_from_a_known_one_is_the_same(origin, mirror):
    old = origin.commit({"kept": "1", "edited": "1", "gone": "1", "folder": "1", "link": "1"})
    for name in ("gone", "folder", "link"):
        (origin.path / name).unlink()
    (origin.path / "link").symlink_to("kept")
    new = origin.commit({"edited": "22", "folder/inner file": "1"})
    mirror.fetch("main")
    for known, wanted in ((old, new), (new, old), (new, new)):
        assert mirror.tree(wanted, (known, mirror.tree(known))) == mirror.tree(wanted)
    assert mirror.tree(new, ("1" * 40, mirror.tree(old))) == mirror.tree(new)
