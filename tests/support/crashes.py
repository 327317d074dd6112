"""Kills the real agent at each step, by way of an admission webhook that sees all its writes."""

import base64
import json
import signal
import ssl
from contextlib import closing, contextmanager

from werkzeug import Request, Response

from agent.model import names
from agent.sandbox.certificates import issue_certificates
from tests.support.agent import QUICK
from tests.support.faults import FaultServer
from tests.support.waiting import eventually

_WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
_MOST_STEPS = 40


def sync_dying_at_each_step(world, *resources):
    """Syncs until it converges, and returns how often it was killed.

    Each new kind of write to these resources is stored, and the agent dies before it hears so.
    """
    steps, running = set(), []

    def on_write(review):
        if running and _step(review) not in steps:
            steps.add(_step(review))
            running[-1].kill()

    with _watching_writes(world, resources, on_write):
        for kills in range(_MOST_STEPS):
            flags = ("--repo", world.repo.url, "--no-leader-elect", *QUICK)
            running.append(world.agent.spawn("sync", *flags))
            if running[-1].wait() != -signal.SIGKILL:
                assert running[-1].code == 0, repr(running[-1])
                return kills
    raise AssertionError(f"The sync makes no headway: {steps}")


def _step(review):
    """Equal for a write and its repetition after a crash."""
    obj = review["object"] or review["oldObject"]
    metadata, status = obj["metadata"], obj.get("status", {})
    ids = tuple(json.loads(metadata.get("annotations", {}).get(names.BINDING_IDS, "{}")))
    progress = (status.get("currentOperation"), status.get("lastConditionState"))
    marks = (ids, "pruneMark" in status, "finalizers" in metadata)
    return (
        review["operation"],
        review.get("subResource"),
        obj["kind"],
        metadata["name"],
        *progress,
        *marks,
    )


@contextmanager
def _watching_writes(world, resources, on_write):
    cluster, files = world.cluster, issue_certificates(world.agent.folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(files.certificate, files.key)

    @Request.application
    def admit(request):
        review = request.json
        on_write(review["request"])
        allowed = {"uid": review.pop("request")["uid"], "allowed": True}
        return Response(json.dumps(review | {"response": allowed}), mimetype="application/json")

    with closing(FaultServer(admit, tls)) as server:
        everything = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"]}
        webhook = {
            "name": "crashes.brokersync.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 30,
            "rules": [everything | {"resources": [*resources, "configmaps"]}],
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": base64.b64encode(files.authority.read_bytes()).decode(),
            },
        }
        configuration = {"metadata": {"name": "crashes"}, "webhooks": [webhook]}
        cluster.request("POST", _WEBHOOKS, json=configuration)
        try:
            probe = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "probe"}}
            eventually(lambda: cluster.create(probe) and server.calls)
            yield
        finally:
            cluster.request("DELETE", f"{_WEBHOOKS}/crashes")
