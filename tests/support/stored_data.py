"""Data in the example broker's Valkey servers, reached as an application reaches it."""

from contextlib import closing, contextmanager

import valkey

from agent.sandbox.valkey_servers import ValkeyServers
from tests.support.broker import FaultyBroker
from tests.support.waiting import eventually


@contextmanager
def broker_with_valkey():
    """The example broker's protocol code and backend, behind faults. Use the plan `small`."""
    with closing(ValkeyServers()) as servers, closing(FaultyBroker()) as broker:
        broker._backend = servers
        yield broker


def can_log_in(uri):
    try:
        return _log_in(uri)
    except valkey.ConnectionError:  # A revocation hangs up on a login that is under way.
        return _log_in(uri)


def _log_in(uri):
    try:
        with valkey.from_url(uri) as client:
            return client.ping()
    except valkey.AuthenticationError:
        return False


def store(cluster, secret, namespace=None):
    with valkey.from_url(cluster.secret(secret, namespace)["uri"]) as client:
        client.set("order", "42")


def is_stored(cluster, secret, namespace=None):
    """Waits for the Secret to hold credentials that work."""
    uri = eventually(lambda: can_log_in(u := cluster.secret(secret, namespace)["uri"]) and u)
    with valkey.from_url(uri) as client:
        return client.get("order") == b"42"
