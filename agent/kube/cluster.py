"""A connected cluster, as a command gets it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from agent.kube.api import KubeApi
from agent.kube.connection import Connection
from agent.model.sight import ClusterName


@dataclass(frozen=True, slots=True)
class Cluster:
    api: KubeApi
    agent_namespace: str
    namespace: str  # The kubeconfig's, for objects that a command names without one.
    election_api: KubeApi  # With slots of its own, so that no renewal waits behind a large sync.
    name: ClusterName


@asynccontextmanager
async def connected(
    kubeconfig: str | None,
    context: str | None,
    agent_namespace: str | None,
    token: str | None = None,
) -> AsyncIterator[Cluster]:
    connection = Connection(kubeconfig, context, token)
    try:
        await connection.load()
        home = agent_namespace or connection.namespace
        yield Cluster(
            KubeApi(connection), home, connection.namespace, KubeApi(connection), connection.name
        )
    finally:
        await connection.close()
