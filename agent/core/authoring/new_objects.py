"""The least that declares an instance of a plan, and a binding to it."""

import re

from agent.core.catalog.offerings import Offering, is_removed, plans_of
from agent.core.cluster import indexes
from agent.core.cluster.store import View
from agent.model import kinds
from agent.model.objects import Json, key_of, spec_of
from agent.model.scopes import scope_of


def suggested_name(offering: Offering) -> str:
    return re.sub("[^a-z0-9]+", "-", f"my-{offering.class_name}".lower())[:50].strip("-")


def takes_bindings(offering: Offering) -> bool:
    return offering.bindable and not spec_of(offering.class_).get("requires")


def new_instance(offering: Offering, namespace: str, name: str, view: View) -> Json:
    scope = scope_of(key_of(offering.class_).namespace)
    by, class_, plan = "ExternalName", offering.class_name, offering.plan_name
    if _has_namesakes(offering, view):
        by, class_, plan = "Name", key_of(offering.class_).name, key_of(offering.plan).name
    spec = {scope.class_prefix + by: class_, scope.plan_prefix + by: plan}
    return _declaration(kinds.INSTANCE, namespace, name, spec)


def new_binding(namespace: str, name: str, secret: str) -> Json:
    spec = {"instanceRef": {"name": name}, "secretName": secret}
    return _declaration(kinds.BINDING, namespace, name, spec)


def _has_namesakes(offering: Offering, view: View) -> bool:
    home = key_of(offering.class_).namespace
    classes = view.find(indexes.classes_with(home, "externalName", offering.class_name))
    plans = [
        each
        for each in plans_of(offering.class_, view)
        if spec_of(each)["externalName"] == offering.plan_name
    ]
    return any(sum(not is_removed(each) for each in alike) > 1 for alike in (classes, plans))


def _declaration(kind: kinds.Kind, namespace: str, name: str, spec: Json) -> Json:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
