"""Parameters against a broker's schema."""

import pytest

from agent.core.schema.parameters import check_parameters, schema_defect, schema_gaps

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
PLAN = {
    "$schema": DRAFT_4,
    "required": ["size"],
    "additionalProperties": False,
    "properties": {
        "size": {"enum": ["small", "large"]},
        "disk": {"type": "integer", "maximum": 100, "exclusiveMaximum": True},
        "ratio": {"multipleOf": 0.1},
        "zones": {"anyOf": [{"type": "null"}, {"type": "array", "items": {"pattern": "^eu-"}}]},
    },
}
SLOW = "^(a|aa)+$"
TRAP = "a" * 80 + "!"


def paths(schema, parameters, **options):
    return [violation.path for violation in check_parameters(schema, parameters, **options)]


def test_good_parameters_pass():
    assert paths(PLAN, {"size": "small", "disk": 3.0, "ratio": 0.3, "zones": ["eu-1"]}) == []


def test_each_violation_has_its_path_its_rule_and_a_way_out():
    parameters = {"size": "smal", "disk": 100, "zones": ["eu-1", "us-1"], "ration": 1}
    assert {path: rest for path, *rest in check_parameters(PLAN, parameters)} == {
        ("ration",): ["unknown parameter `ration`", "did you mean `ratio`?"],
        ("size",): ["`smal` is not an allowed value", "did you mean `small`?"],
        ("disk",): ["`100` must be less than 100", "change it to meet `maximum`"],
        ("zones", 1): ["`us-1` must match the pattern `^eu-`", "change it to meet `pattern`"],
    }


@pytest.mark.parametrize(
    ("draft", "rule", "good", "bad"),
    [
        ("https://json-schema.org/draft-06/schema", {"exclusiveMinimum": 1}, 2, 1),
        (DRAFT_7, {"if": {"minimum": 5}, "then": {"const": 7}}, 1, 6),
        ("https://json-schema.org/draft/2019-09/schema", {"unevaluatedItems": False}, [], [1]),
        (DRAFT_2020, {"prefixItems": [{"type": "string"}]}, ["a", 1], [1]),
        (None, {"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        (None, {"$ref": "#/definitions/small"}, 1, 9),
        (DRAFT_4, {"id": "/properties/a", "required": [], "enum": [1, 1], "not": None}, 1, 9),
    ],
)
def test_every_draft_is_read_in_its_own_terms(draft, rule, good, bad):
    schema = {"$schema": draft, "properties": {"a": rule}, "definitions": {"small": {"maximum": 3}}}
    assert (schema_gaps(schema), paths(schema, {"a": good})) == ([], [])
    assert [path[0] for path in paths(schema, {"a": bad})] == ["a"]


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "integer"},
        {"enum": ["a"]},
        {"const": "a"},
        {"maxLength": 2, "maxProperties": 0},
        {"pattern": "^x", "additionalProperties": False},
        {"not": {}},
        {"oneOf": [{}, {}]},
        {"minLength": 99, "propertyNames": {"maxLength": 1}},
        {"minLength": 99, "additionalProperties": {"type": "null"}},
        {"minLength": 99, "unevaluatedProperties": False},
        False,
    ],
)
@pytest.mark.parametrize("value", ["hunter2", {"hunter2": "hunter2"}])
def test_a_secret_value_is_never_repeated(rule, value):
    schema = {"$schema": DRAFT_2020, "properties": {"token": rule}, "maxProperties": 0}
    violations = check_parameters(schema, {"token": value}, secret_keys={"token"})
    assert len(violations) > 1
    assert "hunter" not in repr(violations)


@pytest.mark.parametrize(
    "rule",
    [
        {"required": ["password"]},
        {"minProperties": 2},
        {"dependencies": {"user": ["password"]}},
        {"allOf": [{"required": ["password"]}]},
        {"oneOf": [{"required": ["password"]}, {"required": ["key"]}]},
        {"if": {"required": ["password"]}, "else": {"properties": {"user": {"maxLength": 1}}}},
    ],
)
def test_what_an_unseen_secret_could_cure_is_not_reported(rule):
    assert paths(rule, {"user": "app"})
    assert paths(rule, {"user": "app"}, partial=True) == []


def test_what_no_secret_could_cure_is_still_reported():
    schema = {"properties": {"tls": {"required": ["mode"]}}, "additionalProperties": False}
    assert paths(schema, {"tls": {}, "odd": 1}, partial=True) == [("tls", "mode"), ("odd",)]


@pytest.mark.parametrize(
    "broken",
    [
        {"type": "date"},
        {"required": True},
        {"pattern": "("},
        {"pattern": "((a{999}){999}){999}"},
        {"patternProperties": {"(": {}}, "additionalProperties": False},
        {"$ref": "#/definitions/absent"},
        {"$ref": "#/properties/size/maximum"},
        {"$ref": "other.json"},
        {"not": {"type": "date"}},
        {"oneOf": [{"type": "date"}, {"type": "object"}]},
        "string",
    ],
    ids=str,
)
def test_a_local_defect_refuses_nothing_and_leaves_the_rest_checked(broken):
    schema = {"$schema": DRAFT_4, "properties": {"a": broken, "size": {"maximum": 3}}}
    assert (schema_defect(schema), len(schema_gaps(schema))) == (None, 1)
    assert paths(schema, {"a": {"b": 1}, "size": 4}) == [("size",)]


def test_a_reference_to_a_file_is_not_followed(tmp_path):
    (tmp_path / "strict.json").write_text('{"type": "null"}')
    schema = {"$ref": (tmp_path / "strict.json").as_uri()}
    assert "$ref" in schema_defect(schema)
    assert paths(schema, {"a": 1}) == []


@pytest.mark.parametrize(
    "schema",
    [
        ["not", "an", "object"],
        {"description": "x" * 65_536, "required": ["a"]},
        {"allOf": [{"$ref": "#"}], "required": ["a"]},
    ],
    ids=["list", "large", "endless"],
)
def test_an_unusable_schema_says_why_and_refuses_nothing(schema):
    assert schema_defect(schema)
    assert paths(schema, {"b": 1}) == []


@pytest.mark.parametrize(
    ("rule", "value"),
    [
        ({"pattern": SLOW}, TRAP),
        ({"$schema": DRAFT_7, "pattern": SLOW}, TRAP),
        ({"patternProperties": {SLOW: {}}, "additionalProperties": False}, {TRAP: 1}),
    ],
    ids=["pattern", "nested draft", "key"],
)
def test_a_pattern_that_would_hang_is_left_to_the_broker(rule, value):
    schema = {"properties": {"a": rule, "size": {"maximum": 3}}}
    assert paths(schema, {"a": value, "size": 4}) == [("size",)]
    assert schema_gaps(schema)


def test_a_constant_is_written_as_in_a_declaration():
    [violation] = check_parameters({"properties": {"a": {"const": True}}}, {"a": False})
    assert violation.message == "`false` must be `true`"
