"""The GitSource that the flags describe."""

from contextlib import suppress
from dataclasses import dataclass

from agent.core.addresses import without_credentials
from agent.kube.cache import Cache
from agent.model import kinds
from agent.model.errors import StaleError
from agent.model.objects import Json, Key, spec_of


@dataclass(frozen=True, slots=True)
class OwnSource:
    name: str
    spec: Json  # Its repository may carry credentials, which are never stored.

    def key(self, namespace: str) -> Key:
        return Key(kinds.SOURCE.name, namespace, self.name)

    def url_for(self, repository: str) -> str:
        """With the flag's credentials, unless someone has pointed the GitSource elsewhere."""
        url: str = self.spec["repository"]
        return url if without_credentials(url) == repository else repository

    def as_object(self, namespace: str, stored: Json | None) -> Json:
        metadata = {"namespace": namespace, "name": self.name}
        blank = {"apiVersion": kinds.OWN_API, "kind": kinds.SOURCE.name, "metadata": metadata}
        spec = self.spec | {"repository": without_credentials(self.spec["repository"])}
        if stored and spec_of(stored).get("suspend"):  # A restart must not resume it.
            spec["suspend"] = True
        return {**(stored or blank), "spec": spec}

    async def maintain(self, cache: Cache, namespace: str) -> None:
        key = self.key(namespace)
        while (wanted := self.as_object(namespace, stored := cache.store.get(key))) != stored:
            with suppress(StaleError):
                await cache.write(wanted)
                return
