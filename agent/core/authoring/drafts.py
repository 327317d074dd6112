"""A filled-in form as the file to commit, with what `validate` and `diff` would say of it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Final

from agent.core.authoring.export import as_yaml
from agent.core.authoring.forms import Control, Field, group_of, yaml_field
from agent.core.authoring.new_objects import (
    new_binding,
    new_instance,
    suggested_name,
    takes_bindings,
)
from agent.core.authoring.outlines import outline_of
from agent.core.authoring.terms import Terms
from agent.core.catalog.offerings import Offering
from agent.core.cluster import indexes
from agent.core.cluster.relations import secret_key
from agent.core.lifecycle.instances import defaults_of
from agent.core.lifecycle.parameters import merged
from agent.core.policy.choices import choice_of
from agent.core.read.ciphertext import PARAMETERS
from agent.core.schema.parameters import check_parameters
from agent.core.schema.violations import Violation
from agent.model import kinds
from agent.model.declarations import Declarations, Problem, Severity, field_name
from agent.model.journal import Verb
from agent.model.objects import Json, key_of

_NAMING_FIELDS: Final = ("metadata.name", "spec.secretName", "spec.instanceRef.name")
_SECRET_NAME: Final = re.compile(
    r"(?i)(passw(or)?d|passphrase|pwd|secret|token|(api|access|secret|private)[-_]?key)$"
)


def looks_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


class Parameters:
    """Of the instance or of its binding: a field for each, YAML for others, and a Secret."""

    def __init__(self, offering: Offering, verb: Verb, typed: Mapping[str, str]) -> None:
        self.schema = offering.schema(verb)
        self.defaults = defaults_of(offering) if verb is Verb.PROVISION else {}
        self.secret = _text_field(typed, f"{verb}-secret", "Secret with further parameters")
        self.further = yaml_field(typed, f"{verb}-further", "Further parameters")
        if not (self.further.is_blank or isinstance(self.further.value, dict)):
            self.further.problems.append("this is not a mapping; write `name: value` on each line")
        self._further = self.further.value if isinstance(self.further.value, dict) else {}
        self.group = group_of(self._outline(), typed, verb)
        self.group.name = "Parameters"
        self.values = merged(self.group.value, self._further)

    @property
    def takes_none(self) -> bool:
        return not self.group.parts and self.group.outline.get("additionalProperties") is False

    @property
    def spec(self) -> Json:
        source = {"secretKeyRef": {"name": self.secret.text, "key": PARAMETERS}}
        stated = {"parameters": self.values, "parametersFrom": [source] * bool(self.secret.text)}
        return {name: value for name, value in stated.items() if value}

    @property
    def sent(self) -> Json:
        return merged(self.defaults, self.values)

    def check(self) -> None:
        self.report(check_parameters(self.schema, self.sent, partial=bool(self.secret.text)))

    def report(self, violations: Iterable[Violation]) -> None:
        for each in violations:
            field = self.group.at(each.path)
            is_further = each.path and each.path[0] in self._further
            if is_further and (field is self.group or field.is_untouched):
                field = self.further
            if not (field.is_blank and field.text and field.problems):  # Unread is not missing.
                field.problems.append(_sentence(each.message, each.suggestion))

    def _outline(self) -> Json:
        """What is given by other means is not required of a field."""
        outline = outline_of(self.schema)
        properties = {
            name: each | ({"default": self.defaults[name]} if name in self.defaults else {})
            for name, each in outline.get("properties", {}).items()
        }
        required = () if self.secret.text else outline.get("required", ())
        return outline | {
            "properties": properties,
            "required": [name for name in required if name not in self.defaults],
        }


class Draft:
    def __init__(
        self,
        offering: Offering,
        terms: Terms,
        typed: Mapping[str, str] | None,
        read: Callable[[str], Declarations],
    ) -> None:
        """`typed` is None for a new form. `read` reads a file as a source would."""
        self.offering, self._terms = offering, terms
        typed = {"name": suggested_name(offering), "binds": "on"} if typed is None else typed
        self.namespace = Field("namespace", "Namespace", Control.TEXT, {}, True, terms.namespace)
        self.name = replace(_text_field(typed, "name", "Name"), is_required=True)
        self.secret = _text_field(typed, "credentials", "Secret for the credentials")
        self.parameters = Parameters(offering, Verb.PROVISION, typed)
        self.bind_parameters = Parameters(offering, Verb.BIND, typed)
        self.binds = takes_bindings(offering) and "binds" in typed
        self.general: list[str] = []  # Problems of no field.
        self.warnings: list[str] = []

        namespace, name = terms.namespace, self.name.text
        instance = _with(new_instance(offering, namespace, name, terms.view), self.parameters)
        binding = _with(
            new_binding(namespace, name, self.secret.text or name), self.bind_parameters
        )
        documents = [instance, binding] if self.binds else [instance]
        self.text = "---\n".join(map(as_yaml, documents))

        for field in (self.namespace, self.name):
            if not field.text:
                field.problems.append(f"a {field.id} is required")
        for problem in read(self.text).problems if name else ():
            self._report(problem)
        for each in self._parts:
            each.check()
        if namespace:
            self._check_names(documents)
            self._judge(instance)

    @property
    def faulty_fields(self) -> list[Field]:
        own = (self.namespace, self.name, *[self.secret] * self.binds)
        others = (
            f for each in self._parts for f in (*each.group.walk(), each.further, each.secret)
        )
        return [field for field in (*own, *others) if field.problems]

    @property
    def is_valid(self) -> bool:
        return not (self.general or self.faulty_fields)

    @property
    def exposed(self) -> list[str]:
        """The parameters that look like secrets, and would be committed as they are."""
        return list(dict.fromkeys(n for each in self._parts for n in _secrets_in(each.values)))

    @property
    def _parts(self) -> list[Parameters]:
        return [self.parameters, self.bind_parameters] if self.binds else [self.parameters]

    def _report(self, problem: Problem) -> None:
        sentence = _sentence(problem.message, problem.suggestion)
        if problem.severity is Severity.WARNING:
            self.warnings.append(f"`{problem.field}`: {sentence}")
        elif field := self._field_of(problem):
            field.problems = field.problems or [sentence]
        else:
            self.general.append(f"`{problem.field}`: {sentence}" if problem.field else sentence)

    def _field_of(self, problem: Problem) -> Field | None:
        if problem.field.startswith("spec.parametersFrom"):
            of_binding = problem.key and problem.key.kind == kinds.BINDING.name
            return (self.bind_parameters if of_binding else self.parameters).secret
        if problem.field == "metadata.namespace":
            return self.namespace
        if problem.field == "spec.secretName" and self.secret.text:
            return self.secret
        return self.name if problem.field in _NAMING_FIELDS else None

    def _check_names(self, documents: list[Json]) -> None:
        """Under a name that is taken, the file would be an edit of somebody's database."""
        view = self._terms.view
        if taken := next(filter(view.get, map(key_of, documents)), None):
            self.name.problems.append(f"{taken} exists; choose another name")
        elif self.binds:
            secret = secret_key(documents[-1])
            for other in view.find(indexes.of_kind(kinds.BINDING)):
                if secret_key(other) == secret:
                    self.secret.problems.append(
                        f"the Secret `{secret.name}` is also that of {key_of(other)}; "
                        "choose another name"
                    )

    def _judge(self, instance: Json) -> None:
        """A breach of parameters hides one of limits, so the plan is also judged alone."""
        choice = replace(
            choice_of(self.offering),
            parameters=self.parameters.sent,
            is_partial=bool(self.parameters.secret.text),
        )
        verdict = self._terms.of_instance(instance, choice)
        of_plan = self._terms.of_plan(self.offering)
        for each in dict.fromkeys((*of_plan.breaches, *verdict.breaches)):
            if each.path[:2] == ("spec", "parameters"):
                self.parameters.report([each._replace(path=each.path[2:])])
            else:
                self.general.append(_sentence(each.message, each.suggestion))
        if verdict.awaited:
            self.warnings.append(f"It is going to wait for {verdict.awaited}")


def _text_field(typed: Mapping[str, str], id_: str, name: str) -> Field:
    return Field(id_, name, Control.TEXT, {}, text=typed.get(id_, "").strip())


def _with(declaration: Json, parameters: Parameters) -> Json:
    return {**declaration, "spec": declaration["spec"] | parameters.spec}


def _sentence(message: str, suggestion: str) -> str:
    return "; ".join(filter(None, (message, suggestion)))


def _secrets_in(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[str]:
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _secrets_in(inner, (*path, step))
    elif isinstance(value, str) and path and looks_secret(str(path[-1])):
        yield field_name(path)
