"""The one check that needs to know who is asking, which a CRD's own rules do not.

It matches brokers only, so it costs a write of an instance or a binding nothing.
"""

from typing import Final

from agent.model import kinds
from agent.model.objects import Json

POLICY_NAME: Final = "broker-secrets.brokersync.dev"
_API: Final = "admissionregistration.k8s.io/v1"

# What decides where the credentials go, each with the value that means "unset".
_DESTINATION: Final = {
    "authInfo": "{}",
    "url": "''",
    "caBundle": "''",
    "insecureSkipTLSVerify": "false",
}
_REDIRECTS: Final = " || ".join(
    f"object.spec.?{field}.orValue({unset}) != oldObject.spec.?{field}.orValue({unset})"
    for field, unset in _DESTINATION.items()
)


def admission_policy() -> list[Json]:
    """A ValidatingAdmissionPolicy, and the binding that enforces it."""
    binding = {"policyName": POLICY_NAME, "validationActions": ["Deny"]}
    return [
        {"apiVersion": _API, "kind": kind, "metadata": {"name": POLICY_NAME}, "spec": spec}
        for kind, spec in (
            ("ValidatingAdmissionPolicy", _policy()),
            ("ValidatingAdmissionPolicyBinding", binding),
        )
    ]


def _policy() -> Json:
    brokers = {
        "apiGroups": [kinds.CATALOG_GROUP],
        "apiVersions": ["*"],
        "operations": ["CREATE", "UPDATE"],
        "resources": [kind.plural for kind in kinds.BROKERS],
    }
    conditions = {
        "names-a-secret": "has(object.spec.authInfo)",
        # A relist, a label or the removal of a finalizer sends the Secret nowhere new.
        "sends-it-somewhere-new": f"oldObject == null || {_REDIRECTS}",
    }
    variables = {
        "auth": "object.spec.authInfo",
        "secret": "(has(variables.auth.basic) ? variables.auth.basic : variables.auth.bearer)"
        ".secretRef",
        "home": f"object.kind == '{kinds.BROKER.name}'"
        " ? object.metadata.namespace : variables.secret.namespace",
    }
    may_read = {
        "expression": "authorizer.group('').resource('secrets').namespace(variables.home)"
        ".name(variables.secret.name).check('get').allowed()",
        "messageExpression": "'you may not get the Secret ' + string(variables.home) + '/'"
        " + string(variables.secret.name) + ', so you may not send it to a broker'",
        "reason": "Forbidden",
    }
    return {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [brokers]},
        "matchConditions": _named(conditions),
        "variables": _named(variables),
        "validations": [may_read],
    }


def _named(expressions: dict[str, str]) -> list[Json]:
    return [{"name": name, "expression": text} for name, text in expressions.items()]
