"""Checks a change as the lifecycle would, and names its broker calls."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Final

from agent.core.catalog.offerings import NO_CLASS, NO_PLAN, selector_of, with_references
from agent.core.conditions import standing_of
from agent.core.lifecycle.forecast import Forecast, forecast
from agent.core.lifecycle.relatives import instance_key
from agent.core.source.ledger import Arrivals, Frozen
from agent.core.source.scene import Scene
from agent.core.source.trust import trust_in
from agent.core.store import Overlay, View
from agent.core.suggest import did_you_mean
from agent.model import kinds, names
from agent.model.journal import Verb
from agent.model.objects import Json, Key, annotations_of, key_of, spec_of, with_annotations
from agent.model.plans import Action, Change
from agent.model.standings import Obstacle, Progress

_INSTANCE_PATH: Final = ("spec", "instanceRef", "name")
_MOST_COMPARED: Final = 200


class Foresight:
    """Takes brokers first, then instances, then bindings, so that each sees what it rests on."""

    def __init__(self, scene: Scene, arrivals: Arrivals, leaving: set[Key]) -> None:
        self._scene, self._arrivals, self._leaving = scene, arrivals, leaving
        self._trust = trust_in(scene.source.key, scene.view, scene.context.settings)
        self._drafts: dict[Key, Json] = {}  # Instances as they are declared, valid or not.

    def with_calls(self, change: Change, future: Json) -> Change:
        """`future` is the object as the lifecycle is going to see it. Raises Obstacle or Frozen."""
        if change.key.kind == kinds.INSTANCE.name:
            self._drafts[change.key] = future
            return self._instance(change, future)
        return self._binding(change, future) if change.key.kind == kinds.BINDING.name else change

    def _forecast(self, obj: Json, view: View | None = None) -> Forecast:
        context = replace(self._scene.context, view=view or self._arrivals.future)
        spec = spec_of(obj) | {"externalID": spec_of(obj).get("externalID") or str(key_of(obj))}
        return forecast({**obj, "spec": spec}, context, self._scene.now)

    def _instance(self, change: Change, future: Json) -> Change:
        try:
            outlook = self._forecast(future)
        except Obstacle as obstacle:
            unknown = obstacle.reason in (NO_CLASS, NO_PLAN)
            if not (unknown and (awaited := self._unpublished_broker(future))):
                raise
            self._check_not_frozen(awaited)
            waits_for = f"the catalog of {awaited}, against which it is then checked"
            return replace(change, operations=_guessed_calls(change, future), waits_for=waits_for)
        self._check_not_frozen(broker := key_of(outlook.after.broker))
        if broker in self._leaving and Verb.PROVISION in outlook.verbs:
            path = ("spec", selector_of(future).class_field)
            raise Obstacle(NO_CLASS, f"its broker, {broker}, is being removed", path=path)
        if not outlook.before or outlook.before.plan_id != outlook.after.plan_id:
            self._trust.check_plan(future, outlook.after)
        if change.key not in self._arrivals.frozen:
            self._arrivals.future.put(outlook.obj)
        assert change.after
        return replace(
            change,
            operations=outlook.verbs,
            after=with_references(change.after, outlook.after),
            plan_before=outlook.before.plan if outlook.before else None,
            plan_after=outlook.after.plan,
        )

    def _check_not_frozen(self, broker: Key) -> None:
        if broker in self._arrivals.frozen:
            raise Frozen(broker)

    def _unpublished_broker(self, instance: Json) -> Key | None:
        """A declared broker whose catalog may yet bring what the instance names."""
        namespace = selector_of(instance).namespace
        kind = kinds.BROKER if namespace else kinds.CLUSTER_BROKER
        for key in self._declared.get((kind.name, namespace), ()):
            live = self._scene.view.get(key)
            fetched = live is not None and standing_of(live).progress is Progress.DONE
            if key in self._arrivals.changes or key in self._arrivals.frozen or not fetched:
                return key
        return None

    @cached_property
    def _declared(self) -> dict[tuple[str, str], list[Key]]:
        """By kind and namespace."""
        groups: dict[tuple[str, str], list[Key]] = {}
        for key in (*self._scene.reading.declarations, *sorted(self._scene.reading.frozen)):
            groups.setdefault((key.kind, key.namespace), []).append(key)
        return groups

    def _binding(self, change: Change, future: Json) -> Change:
        instance = instance_key(future)
        if instance in self._arrivals.frozen:
            self._check_beside_bad_instance(future, instance)
            raise Frozen(instance)
        if instance in self._leaving:
            message = f"{instance} is being removed"
            advice = "remove this binding too, or point it at another instance"
            raise Obstacle("InstanceLeaving", message, path=_INSTANCE_PATH, suggestion=advice)
        planned = self._arrivals.changes.get(instance)
        if planned and planned.waits_for:
            change = replace(change, waits_for=str(instance))
            if planned.plan_after is None:  # Nothing is known of its plan yet.
                return replace(change, operations=_guessed_calls(change, future))
        if not planned:
            self._await(instance)
        return replace(change, operations=self._binding_calls(future, self._arrivals.future))

    def _await(self, key: Key) -> None:
        """An instance that the sync leaves as it is may still have work under way."""
        instance = self._scene.view.get(key)
        if instance is None:
            near = self._declared.get((key.kind, key.namespace), [])[:_MOST_COMPARED]
            advice = did_you_mean(key.name, (each.name for each in near)) or "declare it"
            message = f"there is no {key}"
            raise Obstacle("NoInstance", message, path=_INSTANCE_PATH, suggestion=advice)
        if standing_of(instance).progress is not Progress.DONE:
            with suppress(Obstacle):
                self._arrivals.future.put(self._forecast(instance).obj)

    def _binding_calls(self, binding: Json, view: View) -> tuple[Verb, ...]:
        try:
            return self._forecast(binding, view).verbs
        except Obstacle as obstacle:
            if obstacle.reason != "ErrorInstanceNotReady":
                raise
            return ()  # The instance has failed, so the binding is going to wait.

    def _check_beside_bad_instance(self, binding: Json, instance: Key) -> None:
        """Whatever is wrong with the instance, its plan may tell what is wrong with the binding."""
        if instance not in self._drafts:
            return
        unchecked = with_annotations(self._drafts[instance], {names.VALIDATE: "false"})
        try:
            mended = self._forecast(unchecked).obj
        except Obstacle:
            return
        self._binding_calls(binding, Overlay(self._arrivals.future, [mended]))


def _guessed_calls(change: Change, future: Json) -> tuple[Verb, ...]:
    """Without a catalog, the spec alone must tell."""
    is_binding = change.key.kind == kinds.BINDING.name
    if change.action is Action.CREATE:
        adopts = annotations_of(future).get(names.ADOPT) == "true"
        return () if adopts else (Verb.BIND if is_binding else Verb.PROVISION,)
    if change.before is None or spec_of(change.before) == spec_of(future):
        return ()
    return (Verb.BIND, Verb.UNBIND) if is_binding else (Verb.UPDATE,)
