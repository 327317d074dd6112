"""Who the cluster takes us for, and what it lets us do."""

from typing import Final, NamedTuple

from agent.kube.api import Api
from agent.model.errors import PermanentError
from agent.model.kinds import Kind
from agent.model.requesters import UNKNOWN_USER

_API: Final = "authentication.k8s.io/v1"
_ACCESS_API: Final = "authorization.k8s.io/v1"


class Right(NamedTuple):
    verb: str
    kind: Kind
    namespace: str = ""  # By default, in all.
    name: str = ""


async def has_right(api: Api, right: Right) -> bool:
    asked = {
        "verb": right.verb,
        "group": right.kind.group,
        "resource": right.kind.plural,
        "namespace": right.namespace,
        "name": right.name,
    }
    review = {
        "apiVersion": _ACCESS_API,
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": asked},
    }
    answer = await api.request("POST", f"/apis/{_ACCESS_API}/selfsubjectaccessreviews", review)
    return bool(answer["status"]["allowed"])


async def current_user(api: Api) -> str:
    """It is only for the history, so a cluster that will not tell stops no command."""
    review = {"apiVersion": _API, "kind": "SelfSubjectReview"}
    try:
        answer = await api.request("POST", f"/apis/{_API}/selfsubjectreviews", review)
    except PermanentError:
        return UNKNOWN_USER
    return str(answer["status"]["userInfo"].get("username", UNKNOWN_USER))
