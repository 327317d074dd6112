"""Which ServicePolicies bind a namespace."""

from typing import Final

from agent.core.cluster import indexes
from agent.core.cluster.store import View
from agent.model import kinds
from agent.model.objects import Json, Key, key_of, labels_of, spec_of

# In the store while the cluster serves policies that this user may not list.
UNSEEN: Final = Key("Unseen", "", kinds.POLICY.name)
_NAME_LABEL: Final = "kubernetes.io/metadata.name"


def policies_for(namespace: str, view: View) -> list[Json]:
    """By name. The answer may be incomplete if `are_unseen`."""
    policies = view.find(indexes.of_kind(kinds.POLICY))
    labels = namespace_labels(namespace, view) if policies else {}
    return sorted((p for p in policies if selects(namespace_selector(p), labels)), key=key_of)


def namespace_selector(policy: Json) -> Json:
    return spec_of(policy).get("namespaceSelector") or {}


def without(policy: Json, *rules: str) -> Json:
    return {**policy, "spec": {k: v for k, v in spec_of(policy).items() if k not in rules}}


def are_unseen(view: View) -> bool:
    return view.get(UNSEEN) is not None


def find_namespace(name: str, view: View) -> Json | None:
    return view.get(Key(kinds.NAMESPACE.name, "", name))


def namespace_labels(namespace: str, view: View) -> dict[str, str]:
    found = find_namespace(namespace, view)
    return with_name(labels_of(found) if found else {}, namespace)


def with_name(labels: dict[str, str], namespace: str) -> dict[str, str]:
    return labels | {_NAME_LABEL: namespace}


def by_name_alone(selector: Json) -> Json:
    """The part that can be checked without the namespace's other labels."""
    parts = {
        "matchLabels": {
            key: value
            for key, value in (selector.get("matchLabels") or {}).items()
            if key == _NAME_LABEL
        },
        "matchExpressions": [
            each for each in selector.get("matchExpressions") or () if each["key"] == _NAME_LABEL
        ],
    }
    return {name: parts[name] for name in selector}


def selects(selector: Json, labels: dict[str, str]) -> bool:
    """As a label selector of Kubernetes does."""
    return (selector.get("matchLabels") or {}).items() <= labels.items() and all(
        _holds(each, labels.get(each["key"])) for each in selector.get("matchExpressions") or ()
    )


def _holds(expression: Json, value: str | None) -> bool:
    is_listed = value in (expression.get("values") or ())
    answers = {"In": is_listed, "NotIn": not is_listed}
    answers |= {"Exists": value is not None, "DoesNotExist": value is None}
    return answers[expression["operator"]]
