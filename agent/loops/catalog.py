"""Publishes each broker's offerings as classes and plans."""

from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Final

from agent.core.catalog.decide import conclude, decide
from agent.core.retry.repairs import Delay
from agent.loops.driver import Driver, Reconciler
from agent.loops.performer import Performer
from agent.loops.reads import Reads
from agent.loops.retries import Attempt, Retries
from agent.loops.runtime import Runtime
from agent.model import kinds
from agent.model.errors import PermanentError
from agent.model.objects import Key, key_of, spec_of, status_of
from agent.model.steps import Delete, Write, WriteStatus

CATALOG: Final = Reconciler(kinds.BROKERS, decide, conclude)


class CatalogDriver(Driver):
    def __init__(self, runtime: Runtime) -> None:
        performer = _EntryPerformer(runtime)
        rules = replace(
            CATALOG,
            decide=partial(decide, delay_of=performer.delay_of),
            conclude=partial(conclude, delay_of=performer.delay_of),
        )
        super().__init__(rules, runtime, performer)


class _EntryPerformer(Performer):
    """A write that fails, or keeps being undone, waits by itself while the others go on."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._retries = Retries(runtime)

    async def perform_all(
        self, key: Key, writes: tuple[Write | Delete | WriteStatus, ...], reads: Reads
    ) -> None:
        refusals: list[str] = []
        for _, group in groupby(writes, lambda w: kinds.KINDS[w.obj["kind"]] in kinds.CLASSES):
            attempts = [
                Attempt(
                    key_of(write.obj),
                    self._wanted(write),
                    partial(self.perform, key, write, reads),
                    partial(self._cache.api.get, key_of(write.obj)),
                )
                for write in group
            ]
            refusals += (await self._retries.attempt(attempts, writers=1)).refused.values()
        if refusals:
            raise PermanentError(refusals[0])

    def delay_of(self, write: Write | Delete | WriteStatus) -> Delay | None:
        return self._retries.delay_of(key_of(write.obj), self._wanted(write))

    def _wanted(self, write: Write | Delete | WriteStatus) -> object:
        key = key_of(write.obj)
        if not isinstance(write, Write):
            return type(write), status_of(write.obj)
        stored = self._store.get(key)
        # A repair of labels or of the finalizer carries along whatever spec a rival has left.
        if stored and spec_of(stored) == spec_of(write.obj):
            return self._retries.wanted_last(key)
        return spec_of(write.obj)
