"""The change set that a sync would follow, made without a write or a call to a broker."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from agent.core.cluster.source_spec import source_from
from agent.core.cluster.store import Store
from agent.core.diff.given import Inventory
from agent.core.diff.inventory import inventory_of
from agent.core.diff.mismatch import with_mismatch
from agent.core.diff.notes import squash_warnings
from agent.core.diff.partial import Partial
from agent.core.policy.trust import trust_in
from agent.core.source.status import baseline_of
from agent.core.text.addresses import host_of, same_repository
from agent.files.disk import DiskLayout
from agent.kube.api import Api
from agent.kube.cache import Cache
from agent.kube.installation import peek_installation
from agent.loops.reading import Reader
from agent.loops.source.age_keys import decryption_for_diff
from agent.loops.source.change_sets import change_set_for, git_access, git_cache
from agent.loops.source.checkout import Checkout
from agent.loops.source.supporting import Supporting
from agent.model import kinds
from agent.model.changes import ChangeSet
from agent.model.commits import GitAccess
from agent.model.declarations import Declarations, Problem
from agent.model.errors import BrokersyncError
from agent.model.objects import Json, spec_of, status_of
from agent.model.settings import Settings
from agent.model.sight import Sight
from agent.model.sources import Revision, Source

KINDS: Final = (*kinds.CUSTOM_KINDS, kinds.NAMESPACE)


class Diff:
    def __init__(
        self,
        api: Api,
        settings: Settings,
        open_checkout: Callable[[Source, str, Path], Checkout] = Checkout,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
        seen: tuple[Cache, Sight] | None = None,
    ) -> None:
        """`seen` is what a command has read of the KINDS. Without it, `load` must come first."""
        self._api, self._settings = api, settings
        self._open_checkout, self._now = open_checkout, now
        self._cache = seen[0] if seen else Cache(api)
        self._sight = seen[1] if seen else None

    async def load(self) -> Store:
        await self._cache.fill(KINDS)
        await self._cache.workloads.load(always=True)
        return self._cache.store

    async def of_repository(self, stored: Json, url: str) -> ChangeSet:
        """Another ref than the one that the source follows is shown as merged into that one."""
        source, view = source_from(stored, self._settings), self._cache.store
        access = await git_access(source, self._api, view, self._settings)
        if followed := self._followed_ref(source):
            target = {**stored, "spec": spec_of(stored) | followed}
            with closing(await self._checkout_of(target, url)) as checkout:
                if revision := await asyncio.to_thread(checkout.merge_in, source.ref, access):
                    merged = await self._change_set(
                        target, checkout.declarations, checkout.revision
                    )
                    caveats = await self._if_squashed(merged, target, checkout, source.ref, access)
                    return replace(merged, revision=revision, problems=merged.problems + caveats)
        with closing(await self._checkout_of(stored, url)) as checkout:
            await asyncio.to_thread(checkout.refresh, access)
            return await self._change_set(stored, checkout.declarations, checkout.revision)

    async def of_checkout(self, stored: Json, checkout: Checkout) -> ChangeSet:
        """For the commit that it has read last."""
        return await self._change_set(stored, checkout.declarations, checkout.revision)

    async def of_working_tree(self, stored: Json, path: Path) -> ChangeSet:
        """Treats the files as the next commit of the stored source."""
        source = source_from(stored, self._settings)
        decryption = await decryption_for_diff(source, stored, self._api)
        declarations = Reader.of(source).read_paths([path], decryption)
        baseline = status_of(stored).get("baseline") or baseline_of(source, "", declarations)
        stored = {**stored, "status": status_of(stored) | {"baseline": baseline}}

        def revision_of(found: Inventory, baseline: Json, others: list[Source]) -> Revision:
            layout, alone = DiskLayout(path), Revision(declarations, lacks_history=True)
            if not (found.undeclared or found.retained):
                return alone
            with TemporaryDirectory(prefix="brokersync-git-") as cache, suppress(BrokersyncError):
                here = replace(source, path=layout.path)
                with closing(Checkout(here, str(layout.root), Path(cache))) as checkout:
                    checkout.decrypt_with(decryption)
                    checkout.take_working_tree()
                    known = checkout.revision(found, baseline, others)
                # Whether the branch is behind or is going to be forced, only the push can tell.
                known = replace(known, lacks_history=known.rewritten, rewritten=False)
                return replace(known, declarations=declarations, commit="", authors={})
            return alone

        return await self._change_set(stored, declarations, revision_of)

    async def _if_squashed(
        self, merged: ChangeSet, stored: Json, checkout: Checkout, ref: str, access: GitAccess
    ) -> tuple[Problem, ...]:
        """A hold or a policy may rest on one of the branch's commits, which a squash drops."""
        if not merged.leaving:
            return ()
        await asyncio.to_thread(checkout.merge_in, ref, access, squash=True)
        squashed = await self._change_set(stored, checkout.declarations, checkout.revision)
        return squash_warnings(merged, squashed)

    def _followed_ref(self, source: Source) -> Json:
        """The `ref` of the GitSource in the cluster, if the flags name another."""
        spec = spec_of(self._cache.store.get(source.key) or {})
        ref, repository = spec.get("ref", ""), spec.get("repository", "")
        is_another = source.ref not in ("", ref) and same_repository(repository, source.repository)
        return {"ref": ref} if is_another else {}

    async def _checkout_of(self, stored: Json, url: str) -> Checkout:
        source = source_from(stored, self._settings)
        decryption = await decryption_for_diff(source, stored, self._api)
        checkout = self._open_checkout(source, url, git_cache())
        checkout.decrypt_with(decryption)
        return checkout

    async def _change_set(
        self,
        stored: Json,
        declarations: Declarations,
        revision_of: Callable[[Inventory, Json, list[Source]], Revision],
    ) -> ChangeSet:
        source, view = source_from(stored, self._settings), self._cache.store
        settings, sight, part = self._settings, self._sight, None
        if sight:  # Only the agent knows its --allow-host, and a diff calls no broker.
            settings = replace(settings, allowed_hosts=_broker_hosts(declarations))
        if sight and sight.namespace:
            part = Partial(sight, trust_in(source.key, view, settings), declarations)
            declarations = part.narrowed(view := view.copy())
            stored = part.unguarded(stored)
        resources = Supporting(self._api, settings, self._now)
        supporting = await resources.look(source, declarations, view)
        surroundings = (view, settings, await peek_installation(self._api), self._now())
        found = inventory_of(source.key, declarations, view)
        revision = Revision(declarations)

        def narrowed_revision(found: Inventory, baseline: Json, others: list[Source]) -> Revision:
            nonlocal revision
            revision = replace(revision_of(found, baseline, others), declarations=declarations)
            return revision

        made = await asyncio.to_thread(
            change_set_for,
            stored,
            found,
            supporting,
            narrowed_revision,
            *surroundings,
            for_diff=True,
        )
        if sight is None:
            return made
        made = replace(part.qualified(made) if part else made, sight=sight)
        return with_mismatch(made, source, revision, view, sight.namespace)


def _broker_hosts(declarations: Declarations) -> tuple[str, ...]:
    brokers = (each for key, each in declarations.valid.items() if key.kind == kinds.BROKER.name)
    return tuple(host_of(spec_of(each.body).get("url", "")) or "" for each in brokers)
