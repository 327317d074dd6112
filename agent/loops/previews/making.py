"""Makes the preview of one pull request, with no write and no key."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from typing import TypeVar

from agent.core.diff.notes import squash_warnings
from agent.core.source.previews import (
    caused,
    dropped_instances,
    edited_keys,
    validated,
    with_delayed_removals,
)
from agent.loops.previews.checkout import PullCheckout
from agent.loops.runtime import Runtime
from agent.loops.source.age_keys import decryption_for_diff
from agent.loops.source.change_sets import git_access
from agent.loops.source.diff import Diff
from agent.model.changes import ChangeSet
from agent.model.errors import PermanentError
from agent.model.forges import PullRequest
from agent.model.objects import Json
from agent.model.sources import Decryption, Source
from agent.report.diff.preview import Preview, no_concern, preview_of, refusal

_T = TypeVar("_T")


class PreviewRun:
    def __init__(
        self, runtime: Runtime, stored: Json, source: Source, url: str, pull: PullRequest
    ) -> None:
        self._runtime, self._stored, self._source, self._pull = runtime, stored, source, pull
        self._checkout = PullCheckout(source, url, pull)
        self._thread: Executor = runtime.new_thread("preview")

    async def make(self) -> Preview:
        """What it raises is for the log alone: it may tell of the cluster."""
        runtime, checkout = self._runtime, self._checkout
        cache = runtime.cache
        access = await git_access(self._source, cache.api, cache.store, runtime.settings)
        checkout.decrypt_with(await self._without_keys())
        await self._off_loop(lambda: checkout.fetch(access))
        try:
            if not await self._off_loop(lambda: checkout.take_merge(access)):
                return no_concern("This changes nothing that the source reads.")
        except PermanentError as error:
            return refusal(str(error))
        made = await (self._off_loop(self._validate) if self._pull.is_fork else self._diff())
        return await self._off_loop(lambda: preview_of(made, self._pull))

    def interrupt(self) -> None:
        self._checkout.interrupt()

    def close(self) -> None:
        self.interrupt()
        self._thread.submit(self._checkout.close)

    async def _without_keys(self) -> Decryption:
        if self._pull.is_fork:  # What the last sync found in encrypted documents is not for it.
            return Decryption()
        keyless = replace(self._source, decryption_secret="")
        return await decryption_for_diff(keyless, self._stored, self._runtime.cache.api)

    def _validate(self) -> ChangeSet:
        checkout = self._checkout
        return validated(self._source.key, checkout.base_declarations, checkout.declarations)

    async def _diff(self) -> ChangeSet:
        runtime, checkout, now = self._runtime, self._checkout, self._runtime.now()
        diff = Diff(runtime.cache.api, runtime.settings, now=lambda: now)
        view = await diff.load()
        edited = edited_keys(checkout.base_declarations, checkout.declarations)
        dropped = dropped_instances(checkout.base_declarations, checkout.declarations)
        merged = await diff.of_checkout(self._stored, checkout)
        if merged.leaving:
            await self._off_loop(checkout.take_squash)
            caveats = squash_warnings(merged, await diff.of_checkout(self._stored, checkout))
            merged = replace(merged, problems=merged.problems + caveats)
        base = ChangeSet(self._source.key)
        if await self._off_loop(checkout.take_base):
            base = await diff.of_checkout(self._stored, checkout)
        return with_delayed_removals(caused(base, merged, edited), dropped, view)

    async def _off_loop(self, work: Callable[[], _T]) -> _T:
        return await self._runtime.off_loop(self._thread, work)
