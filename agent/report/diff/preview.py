"""A pull request's preview, as a comment and as a commit status."""

from dataclasses import dataclass, replace
from typing import Final

from agent.core.text.digests import digest
from agent.model.changes import ChangeSet
from agent.model.forges import CommitState, PullRequest
from agent.model.objects import Key
from agent.report.diff.markdown import markdown_report, size_of
from agent.report.diff.review import review_of
from agent.report.plain import plain

_LONGEST: Final = 60_000  # Bytes. GitHub takes the least, 65,536 characters.
_ONLY_VALIDATED: Final = "A pull request from a fork is only validated."


@dataclass(frozen=True, slots=True)
class Preview:
    state: CommitState
    summary: str
    markdown: str
    is_news: bool = True  # Otherwise it only replaces a comment that is there.


def preview_of(change_set: ChangeSet, pull: PullRequest) -> Preview:
    review = review_of(change_set)
    if pull.is_fork:
        verdict = review.headline if change_set.errors else "No new errors."
        review = replace(review, headline=f"{verdict} {_ONLY_VALIDATED}")
    state = CommitState.FAILURE if change_set.errors else CommitState.SUCCESS
    return Preview(state, review.headline, _fitted(markdown_report(review, _LONGEST)))


def refusal(why: str) -> Preview:
    """For a pull request that has no diff. `why` may hold anyone's text."""
    return Preview(
        CommitState.FAILURE, why, f"**There is no preview.**\n\n    {plain(why)[:2000]}\n"
    )


def no_concern(why: str) -> Preview:
    return Preview(CommitState.SUCCESS, why, f"{why}\n", is_news=False)


def marker_of(source: Key, cluster_id: str) -> str:
    return f"<!-- brokersync preview {digest([cluster_id, source.path], 16)} -->"


def comment_text(
    preview: Preview, pull: PullRequest, context: str, source: Key, cluster_id: str
) -> str:
    """A fork is told nothing of the cluster."""
    heading = f"## Preview of {_code(pull.head[:12])} for {_code(context)}"
    origin = (
        "" if pull.is_fork else f"\nSource {_code(source.path)} in cluster {_code(cluster_id)}\n"
    )
    return f"{heading}\n{origin}\n{preview.markdown}"


def _code(text: str) -> str:
    return "`{}`".format(plain(text[:255]).replace("`", "'"))


def _fitted(markdown: str) -> str:
    """A report cuts no destructive line, but a comment that is too long is not posted at all."""
    if size_of(markdown) <= _LONGEST:
        return markdown
    kept = markdown.encode()[:_LONGEST].rpartition(b"\n")[0].decode()
    warning = "**More is destroyed than fits in a comment.** Run `brokersync diff` to see it all."
    return f"{kept}\n\n{warning}\n"
