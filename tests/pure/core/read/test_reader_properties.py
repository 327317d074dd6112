"""What holds for any input to the reader."""

import json

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.core.read.shape import Shape
from agent.core.read.syntax import parse
from agent.core.read.values import Values
from agent.files.shipped import schema_of
from agent.model.kinds import DECLARABLE_KINDS
from tests.support.trees import BINDING, BROKER, DB, ORDERS, bodies, errors, read, with_parameter

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)

TEXT = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(["no", "<<", "1e3", "~"])
KEYS = TEXT.filter(lambda key: key[:1].isascii())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
FULL = [
    yaml.safe_load(text)
    for text in (
        DB + "  parametersFrom: [secretKeyRef: {name: a, key: b}]\n  updateRequests: 1\n",
        BINDING + "  secretTransforms: [addKey: {key: a}, addKeysFrom: {secretRef: {name: a}}]\n",
        BROKER.replace(
            "main", "main\n  labels: {a: b}\n  annotations: {brokersync.dev/timeout: 1s}"
        )
        + "  authInfo: {basic: {secretRef: {name: a, namespace: b}}}\n"
        + "  catalogRestrictions: {servicePlan: [name=a]}\n  relistDuration: 1h\n",
    )
]


@quick
@given(VALUES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_parameters_survive_json(value, encoding):
    body = yaml.safe_load(DB)
    body["spec"]["parameters"] = {"value": value}
    assert bodies(read(json.dumps(body).encode(encoding))) == {ORDERS: body}


@quick
@given(VALUES)
def test_parameters_survive_yaml_or_are_refused_for_want_of_quotes(value):
    body = yaml.safe_load(DB)
    body["spec"]["parameters"] = {"value": value}
    reading = read(yaml.safe_dump(body))
    assert bodies(reading) == ({} if errors(reading) else {ORDERS: body})
    assert all("quote it" in problem.suggestion for problem in errors(reading))


@quick
@given(st.text("0123456789+-._:exob", min_size=1, max_size=5))
def test_an_accepted_scalar_means_what_yaml_1_1_says_too(text):
    reading = read(with_parameter(text))
    if not reading.problems:
        assert bodies(reading)[ORDERS] == yaml.safe_load(with_parameter(text))


@quick
@given(st.lists(st.sampled_from([*"{}[]:,-?&*!|>'\"#%\\\n\t a\0é", "<<: ", "---\n", "kind: List"])))
def test_no_text_crashes_the_reader(pieces):
    noise = "".join(pieces)
    for text in (noise, with_parameter(noise), DB + noise):
        reading = read({"db.yaml": text, "db.json": noise})
        assert all(problem.line >= 1 and problem.suggestion for problem in reading.problems)


def test_no_single_slip_makes_an_instance_vanish():
    """It is still declared, or frozen, or pruning stops, unless its name became another name."""
    names = range(DB.index("orders"), DB.index("orders") + 7), range(DB.index("shop"), 10**6)[:5]
    for at in range(1, len(DB)):
        if any(at in name for name in names):
            continue
        slips = [DB[:at] + DB[at + 1 :], *(DB[:at] + extra + DB[at:] for extra in "x \n")]
        if at < DB.index("orders"):
            slips.append(DB[:at])
        for text in slips:
            reading = read(text)
            assert ORDERS in {*reading.valid, *reading.frozen} or not reading.complete, text


def test_remembered_verdicts_agree_with_jsonschema_on_the_whole_body():
    """One text goes through every field, so that a verdict kept for the wrong one would show."""

    def variants(value):
        yield from ("Ab_", "a" * 64, "a" * 300, "", None, -1, 1, True, {}, [])
        if isinstance(value, dict):
            for key, inner in value.items():
                yield {name: each for name, each in value.items() if name != key}
                yield from ({**value, key: variant} for variant in variants(inner))
        elif isinstance(value, list):
            yield from ([variant] for inner in value for variant in variants(inner))

    shapes = {kind.name: Shape(schema_of(kind)) for kind in DECLARABLE_KINDS}
    verdicts = set()
    for body in FULL:
        shape = shapes[body["kind"]]
        for field in ("metadata", "spec"):
            for variant in variants(body[field]):
                [document] = parse(json.dumps({**body, field: variant}).encode(), "db.json")
                values = Values(document.root, shape.root)
                assert values.are_accepted == (not list(shape.faults(values.body))), variant
                verdicts.add(values.are_accepted)
    assert verdicts == {True, False}


def test_a_value_of_the_wrong_type_anywhere_is_an_error_and_not_a_crash():
    def variants(value):
        yield from ([[1]], {"odd": {"x": 1}})
        if isinstance(value, dict):
            yield "text"
            for key, inner in value.items():
                yield from ({**value, key: variant} for variant in variants(inner))
        elif isinstance(value, list):
            yield from ("text", [None])
            for inner in value:
                yield from ([variant] for variant in variants(inner))

    for body in FULL:
        assert read(json.dumps(body)).problems == ()
        for field in ("metadata", "spec"):
            for variant in variants(body[field]):
                assert errors(read(json.dumps({**body, field: variant}))), variant
