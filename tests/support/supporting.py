"""Builders of resources of other kinds than ours."""

RBAC = "rbac.authorization.k8s.io"


def resource(kind, name, namespace=None, api_version="v1", annotations=None, **fields):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations}
    metadata = {field: value for field, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def config_map(name, namespace=None, **data):
    return resource("ConfigMap", name, namespace, data=data)


def secret(name, namespace=None, **values):
    return resource("Secret", name, namespace, stringData=values)


def role(name, *resources, verbs=("get",), group="", kind="Role", namespace=None):
    rules = [{"apiGroups": [group], "resources": list(resources), "verbs": list(verbs)}]
    return resource(kind, name, namespace, f"{RBAC}/v1", rules=rules)


def role_binding(name, role, kind="Role", namespace=None):
    return resource(
        "RoleBinding",
        name,
        namespace,
        f"{RBAC}/v1",
        roleRef={"apiGroup": RBAC, "kind": kind, "name": role},
        subjects=[{"kind": "ServiceAccount", "name": "app"}],
    )


def crd(kind, group="example.com", scope="Namespaced"):
    plural = f"{kind.lower()}s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": anything}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    api_version = "apiextensions.k8s.io/v1"
    return resource("CustomResourceDefinition", f"{plural}.{group}", None, api_version, spec=spec)


def parameters_from(name):
    return [{"secretKeyRef": {"name": name, "key": "parameters"}}]
