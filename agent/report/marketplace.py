"""Plans with their parameters and costs, and a first declaration for one of them."""

import json
import re
from collections.abc import Iterator
from typing import Any, Final

from agent.core.authoring.forms import Control, Field
from agent.core.authoring.new_objects import suggested_name, takes_bindings
from agent.core.authoring.outlines import example_of, outline_of, required_in
from agent.core.catalog.files import by_class
from agent.core.catalog.offerings import Offering
from agent.core.catalog.prices import cost_of
from agent.core.lifecycle.instances import defaults_of
from agent.core.lifecycle.parameters import merged
from agent.core.schema.parameters import check_parameters
from agent.core.text.wording import some
from agent.model import kinds
from agent.model.declarations import field_name
from agent.model.journal import Verb
from agent.model.objects import Json, key_of, spec_of
from agent.model.scopes import scope_of
from agent.report.costs import cost_text
from agent.report.plain import plain
from agent.report.problems import inert

_BARE: Final = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z][\w.-]*", re.ASCII)


def listing(offerings: list[Offering]) -> str:
    blocks = ("\n".join(map(inert, _class_lines(group))) for group in by_class(offerings))
    return "\n\n".join(blocks)


def _class_lines(offerings: list[Offering]) -> Iterator[str]:
    first = offerings[0]
    yield f"{first.class_name}  ({key_of(first.broker)})  {description_of(spec_of(first.class_))}"
    width = max(len(each.plan_name) for each in offerings)
    shown: dict[tuple[str, ...], str] = {}
    for each in offerings:
        yield f"  {each.plan_name:{width}}  {price_of(each)}  {description_of(spec_of(each.plan))}"
        lines = tuple(parameter_lines(each))
        if lines[1:] and (like := shown.setdefault(lines, each.plan_name)) != each.plan_name:
            lines = (f"the same parameters as {like}",)
        yield from (f"      {line}" for line in lines)


def price_of(offering: Offering) -> str:
    cost = cost_of(offering.plan)
    return "no price published" if cost is None else cost_text(cost, signed=False) or "free"


def parameter_lines(offering: Offering) -> Iterator[str]:
    at_creation = outline_of(offering.schema(Verb.PROVISION)).get("properties", {})
    for verb, label in ((Verb.PROVISION, ""), (Verb.UPDATE, "update: "), (Verb.BIND, "binding: ")):
        outline = outline_of(offering.schema(verb))
        for name, each in outline.get("properties", {}).items():
            if not (verb is Verb.UPDATE and name in at_creation):
                facts = ", ".join(_facts(each, name in outline.get("required", ())))
                yield f"{label}{name} ({facts or 'any value'})  {description_of(each)}".rstrip()
    if not offering.bindable:
        yield "it cannot be bound"


def _facts(outline: Json, required: bool) -> Iterator[str]:
    if required:
        yield "required"
    if "enum" in outline:
        yield f"one of {some([yaml_of(choice) for choice in outline['enum']], 12)}"
    elif type_ := outline.get("type"):
        yield type_ if isinstance(type_, str) else " or ".join(type_)
    for keyword, words in (("minimum", "from"), ("maximum", "up to"), ("default", "default")):
        if keyword in outline:
            yield f"{words} {yaml_of(outline[keyword])}"


def hint_for(field: Field) -> str:
    """What the broker says of it, and what its control does not show."""
    outline = field.outline
    limits: Json = {name: outline[name] for name in ("minimum", "maximum") if name in outline}
    kind = "A whole number" if outline.get("type") == "integer" else "A number"
    advice = {
        Control.NUMBER: ", ".join((kind, *_facts(limits, False))),
        Control.LIST: "A further item appears once you fill in the last",
        Control.YAML: "Write it as YAML",
    }
    described = description_of(outline).removesuffix(".")
    return " · ".join(filter(None, (described, advice.get(field.control))))


def description_of(described: Json) -> str:
    return " ".join(str(described.get("description") or described.get("title") or "").split())[:300]


class Starter:
    """An instance and its binding, with required parameters set and the others as comments."""

    def __init__(self, offering: Offering, namespace: str) -> None:
        self._offering = offering
        self._namespace = key_of(offering.class_).namespace or namespace
        self._name = suggested_name(offering)
        self._binds = takes_bindings(offering)

    @property
    def text(self) -> str:
        return "\n".join(map(plain, self._lines()))

    @property
    def gaps(self) -> Iterator[str]:
        """Where no value could be made up, as for a pattern."""
        for verb in (Verb.PROVISION, Verb.BIND) if self._binds else (Verb.PROVISION,):
            schema = self._offering.schema(verb)
            for each in check_parameters(schema, merged(self._defaults(verb), self._values(verb))):
                yield f"{field_name(('parameters', *each.path))}: {each.message}"

    def _lines(self) -> Iterator[str]:
        scope = scope_of(key_of(self._offering.class_).namespace)
        yield from self._head(kinds.INSTANCE.name)
        yield f"  {scope.class_prefix}ExternalName: {yaml_of(self._offering.class_name)}"
        yield f"  {scope.plan_prefix}ExternalName: {yaml_of(self._offering.plan_name)}"
        yield from self._parameters(Verb.PROVISION)
        if self._binds:
            yield "---"
            yield from self._head(kinds.BINDING.name)
            yield from ("  instanceRef:", f"    name: {self._name}", f"  secretName: {self._name}")
            yield from self._parameters(Verb.BIND)

    def _head(self, kind: str) -> Iterator[str]:
        yield from (f"apiVersion: {kinds.CATALOG_API}", f"kind: {kind}", "metadata:")
        yield f"  name: {self._name}"
        if self._namespace:
            yield f"  namespace: {yaml_of(self._namespace)}"
        yield "spec:"

    def _parameters(self, verb: Verb) -> Iterator[str]:
        values = self._values(verb)
        properties = outline_of(self._offering.schema(verb)).get("properties", {})
        if names := list(values | properties):
            yield "  parameters:"
        for name in names:
            outline = properties.get(name, {})
            if description := description_of(outline):
                yield f"    # {description}"
            value = values.get(name, example_of(outline))
            yield f"    {'' if name in values else '# '}{yaml_of(name)}: {yaml_of(value)}"

    def _values(self, verb: Verb) -> Json:
        required = required_in(outline_of(self._offering.schema(verb)))
        given = self._defaults(verb)
        return {name: example_of(each) for name, each in required.items() if name not in given}

    def _defaults(self, verb: Verb) -> Json:
        return defaults_of(self._offering) if verb is Verb.PROVISION else {}


def yaml_of(value: Any) -> str:
    """JSON is YAML, and every version of YAML reads it in the same way."""
    is_bare = isinstance(value, str) and _BARE.fullmatch(value)
    return value if is_bare else json.dumps(value, ensure_ascii=False)
