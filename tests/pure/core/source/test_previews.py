from dataclasses import replace

import pytest

from agent.core.source.preview_requests import (
    MOST_REQUESTS,
    Request,
    requests_of,
    with_requests,
    without_request,
)
from agent.core.source.previews import aims_at, preview_context
from agent.forge.pull_requests import _from_github
from agent.model import names
from agent.model.changes import Action, Change, ChangeSet
from agent.model.declarations import Problem, Severity
from agent.model.forges import PullRequest
from agent.model.journal import Verb
from agent.model.objects import Key
from agent.report.diff.preview import comment_text, marker_of, preview_of, refusal

SOURCE = Key("GitSource", "agent", "default")
PULL = PullRequest(1, True, False, "a" * 40, "refs/heads/work", "main", "main")
BLANK = {"metadata": {}}


@pytest.mark.parametrize(
    ("ref", "expected"),
    [
        ("", True),
        ("main", True),
        ("refs/heads/main", True),
        ("refs/tags/main", False),
        ("b", False),
    ],
)
def test_only_a_pull_request_against_the_followed_branch_counts(ref, expected):
    assert aims_at(PULL, ref) is expected
    assert not aims_at(replace(PULL, base="release"), ref)


@pytest.mark.parametrize(
    ("repo", "ref", "is_fork"),
    [
        ({"id": 1}, "work", False),
        ({"id": 2}, "main", True),
        (None, "work", True),
        ({"id": 1}, "refs/pull/7/head", True),
    ],
    ids=["branch", "fork", "deleted-fork", "agit"],
)
def test_all_but_a_branch_of_the_repository_itself_is_a_fork(repo, ref, is_fork):
    base = {"repo": {"id": 1, "default_branch": "main"}, "ref": "main"}
    pull = _from_github(
        7, {"state": "open", "base": base, "head": {"repo": repo, "ref": ref, "sha": "a"}}
    )
    assert pull.is_fork is is_fork
    assert pull.head_ref == ("refs/pull/7/head" if is_fork else "refs/heads/work")


def test_a_long_context_stays_apart_from_the_syncs():
    assert preview_context("x" * 300)[:255].endswith("/preview")


def test_each_source_and_cluster_has_its_own_marker():
    other = SOURCE._replace(name="other")
    assert len({marker_of(key, cluster) for key in (SOURCE, other) for cluster in "ab"}) == 4


def test_the_answer_to_an_overtaken_request_leaves_the_newer_one():
    stored, _ = with_requests(BLANK, [1, 2], "early")
    stored, _ = with_requests(stored, [1], "late")
    stored = without_request(stored, Request(1, "early"))
    assert requests_of(stored) == [Request(2, "early"), Request(1, "late")]


def test_a_flood_drops_the_oldest_requests():
    stored, dropped = with_requests(BLANK, range(1, MOST_REQUESTS + 3), "now")
    assert (len(requests_of(stored)), dropped) == (MOST_REQUESTS, [1, 2])


def test_a_person_can_ask_by_number():
    stored = {"metadata": {"annotations": {names.PREVIEW_REQUESTS: "12 ../13 0"}}}
    assert requests_of(stored) == [Request(12, "")]


def test_text_from_a_pull_request_is_no_mention_and_no_quick_action():
    text = "a\n/close\r/merge @all"
    errors = ChangeSet(SOURCE, problems=(Problem(Severity.ERROR, text, 1, text),))
    for preview in (preview_of(errors, PULL), refusal(text)):
        lines = comment_text(preview, PULL, f"`{text}", SOURCE, f"`{text}").splitlines()
        assert not [line for line in lines if line.startswith("/")]
        prose = ("".join(line.split("`")[::2]) for line in lines if not line.startswith("    "))
        assert "@" not in "".join(prose)


def test_a_comment_names_its_source_and_cluster_except_to_a_fork():
    def comment(pull):
        return comment_text(refusal("No"), pull, "context", SOURCE, "production")

    assert f"Source `{SOURCE.path}` in cluster `production`" in comment(
        replace(PULL, is_fork=False)
    )
    assert "production" not in comment(replace(PULL, is_fork=True))


def test_a_comment_fits_even_if_its_destructive_lines_do_not():
    keys = (Key("ServiceInstance", "shop", f"db-{number}") for number in range(2000))
    changes = tuple(Change(key, Action.DELETE, (Verb.DEPROVISION,)) for key in keys)
    text = comment_text(
        preview_of(ChangeSet(SOURCE, changes=changes), PULL), PULL, "context", SOURCE, "id"
    )
    assert len(text.encode()) < 65_000
    assert "This deprovisions 2" in text
    assert "More is destroyed than fits" in text
