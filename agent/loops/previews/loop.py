"""Answers the requests for previews: one at a time for each source, and apart from its syncs."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import Final

import structlog

from agent.core.cluster import indexes
from agent.core.cluster.indexes import Term
from agent.core.cluster.source_spec import source_from
from agent.core.retry.backoff import retry_gap
from agent.core.source.preview_requests import Request, requests_of, without_request
from agent.core.source.previews import aims_at, preview_context
from agent.forge.pull_requests import keep_comment, read_pull_request
from agent.forge.statuses import post_status
from agent.loops.previews.making import PreviewRun
from agent.loops.queue import WorkQueue
from agent.loops.runtime import Runtime
from agent.loops.source.commit_statuses import forge_of
from agent.model import kinds
from agent.model.errors import PermanentError, StaleError, TransientError
from agent.model.forges import PullRequest
from agent.model.objects import Json, Key, key_of
from agent.model.sources import Source
from agent.report.diff.preview import Preview, comment_text, marker_of, no_concern, refusal

_AT_ONCE: Final = 2
_MOST_TRIES: Final = 10
_FAILED: Final = "The agent could not make the preview: its log says why."

_log = structlog.get_logger()


class Previews:
    def __init__(self, runtime: Runtime, url_for: Callable[[Key, str], str]) -> None:
        self._runtime, self._store, self._url_for = runtime, runtime.cache.store, url_for
        self._queue = WorkQueue(self._work_on)
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._tries: defaultdict[Key, Counter[Request]] = defaultdict(Counter)
        self._running: dict[Key, tuple[Request, PreviewRun]] = {}

    async def run(self) -> None:
        self._store.listeners.append(self._on_change)
        for stored in self._store.find(indexes.of_kind(kinds.SOURCE)):
            self._queue.add(key_of(stored))
        await self._queue.run()

    def _on_change(self, key: Key, before: Json | None, after: Json | None, _: set[Term]) -> None:
        if key.kind == kinds.SOURCE.name and requests_of(before) != requests_of(after):
            self._queue.add(key)
            if (running := self._running.get(key)) and not self._is_wanted(key, running[0]):
                running[1].interrupt()

    def _is_wanted(self, key: Key, request: Request) -> bool:
        """Not once a newer webhook has overtaken it."""
        return self._runtime.is_leader() and request in requests_of(self._store.get(key))

    async def _work_on(self, key: Key) -> None:
        stored = self._store.get(key)
        if not (stored and (requests := requests_of(stored))):
            self._tries.pop(key, None)
            return
        tries = self._tries[key] = Counter({each: self._tries[key][each] for each in requests})
        request = min(requests, key=tries.__getitem__)  # One that fails holds up no other.
        tries[request] += 1
        try:
            with self._retrying_or_logging(key, request):
                await self._answer(stored, request)
            await self._forget(key, request)
        except Exception as error:
            self._runtime.observer.failed(key, error)
            gap = retry_gap(self._runtime.settings, tries[request], self._runtime.rng.random())
            self._queue.add_after(key, gap.total_seconds())

    @contextmanager
    def _retrying_or_logging(self, key: Key, request: Request) -> Iterator[None]:
        """Lets through only a failure that deserves another try."""
        try:
            yield
        except Exception as error:  # Even a bug must stop only this preview.
            if not self._is_wanted(key, request):
                return
            if isinstance(error, TransientError) and self._tries[key][request] < _MOST_TRIES:
                raise
            self._runtime.observer.failed(key, error)

    async def _answer(self, stored: Json, request: Request) -> None:
        source = source_from(stored, self._runtime.settings)
        if not ((spec := source.commit_status) and spec.previews):
            return
        forge = await forge_of(source, spec, self._runtime)
        pull = await read_pull_request(forge, request.number)
        if not pull.is_open:
            return
        if is_ours := aims_at(pull, source.ref):
            preview = await self._preview(stored, source, pull, request)
        else:
            preview = no_concern("This is no longer for the branch that the source follows.")
        if not self._is_wanted(source.key, request):
            return
        origin = (source.key, self._runtime.installation.cluster_id)
        marker, text = marker_of(*origin), comment_text(preview, pull, spec.context, *origin)
        try:
            await keep_comment(forge, pull.number, marker, text, create=preview.is_news)
        except PermanentError as error:  # The token may still be good for the status.
            self._runtime.observer.failed(source.key, error)
        if is_ours:
            forge = replace(forge, ref=pull.head_ref.removeprefix("refs/heads/"))
            context = preview_context(spec.context, is_fork=pull.is_fork)
            await post_status(forge, pull.head, preview.state, preview.summary, context)
            _log.info("previewed", object=str(source.key), number=pull.number, commit=pull.head)

    async def _preview(
        self, stored: Json, source: Source, pull: PullRequest, request: Request
    ) -> Preview:
        key, url = source.key, self._url_for(source.key, source.repository)
        async with self._slots:
            with self._retrying_or_logging(key, request), ExitStack() as stack:
                run = PreviewRun(self._runtime, stored, source, url, pull)
                self._running[key] = request, stack.enter_context(closing(run))
                stack.callback(self._running.pop, key)
                return await run.make()
        return refusal(_FAILED)  # Or the comment would go on showing an older commit.

    async def _forget(self, key: Key, request: Request) -> None:
        while self._is_wanted(key, request) and (stored := self._store.get(key)):
            with suppress(StaleError):
                await self._runtime.cache.write(without_request(stored, request))
