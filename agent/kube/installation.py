"""The cluster's ID and the key for digests of secret values: read, or made on first use."""

import base64
import secrets
import uuid
from datetime import datetime
from typing import Final

from agent.kube.api import Api
from agent.model import kinds
from agent.model.errors import PermanentError, StaleError
from agent.model.objects import Json, Key, secret_data
from agent.model.settings import Installation

# Where Service Catalog keeps it. Brokers know it as `clusterid`, so it must not change.
CLUSTER_INFO: Final = Key(kinds.CONFIG_MAP.name, "default", "cluster-info")
DIGEST_KEY_NAME: Final = "brokersync-digest-key"


async def load_installation(api: Api, namespace: str, now: datetime) -> Installation:
    info = await _ensure(api, CLUSTER_INFO, "id", str(uuid.uuid4()))
    fresh = base64.b64encode(secrets.token_bytes(32)).decode()
    secret = await _ensure(api, Key(kinds.SECRET.name, namespace, DIGEST_KEY_NAME), "key", fresh)
    return Installation(info["data"]["id"], secret_data(secret)["key"], now)


async def peek_installation(api: Api) -> Installation:
    """Writes nothing, and needs no Secret."""
    try:
        info = await api.get(CLUSTER_INFO) or {}
    except PermanentError:
        info = {}
    return Installation((info.get("data") or {}).get("id", ""))


async def _ensure(api: Api, key: Key, entry: str, value: str) -> Json:
    metadata = {"namespace": key.namespace, "name": key.name}
    while True:
        obj = await api.get(key) or {"apiVersion": "v1", "kind": key.kind, "metadata": metadata}
        data = obj.get("data") or {}
        if data.get(entry):
            return obj
        try:
            return await api.write({**obj, "data": {**data, entry: value}})
        except StaleError:
            continue  # Another agent was quicker.
