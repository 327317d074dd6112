"""The form for a plan: what is typed, the file that it gives, and what is said of it."""

from datetime import UTC, datetime

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agent.core.authoring.drafts import Draft
from agent.core.authoring.forms import Control
from agent.core.authoring.outlines import example_of
from agent.core.authoring.terms import Terms
from agent.core.catalog.files import Catalog, on_offer, parse_catalog, store_of
from agent.core.diff.offline import check_against
from agent.loops.reading import Reader
from agent.model import names
from agent.model.declarations import in_memory
from agent.model.settings import Settings
from tests.support.manifests import binding, instance
from tests.support.trees import SHARED, needs_public_files

NOW = datetime(2030, 1, 4, 17, tzinfo=UTC)  # A Friday.
RULE = {
    "required": ["cidr"],
    "properties": {"cidr": {"type": "string"}, "port": {"type": "integer"}},
}
SCHEMA = {
    "type": "object",
    "properties": {
        "label": {"type": ["string", "null"]},
        "size": {"type": "integer", "minimum": 2, "default": 4},
        "share": {"type": "number"},
        "backups": {"type": "boolean"},
        "region": {"enum": ["no", "1", 1, None]},
        "network": RULE,
        "zones": {"type": "array", "items": {"type": "string", "minLength": 2}},
        "rules": {"type": "array", "items": RULE},
        "tags": {"type": "object", "additionalProperties": {"type": "string"}},
        "adminPassword": {"type": "string"},
    },
}


def catalog(create=SCHEMA, id_="db", **fields):
    schemas = {
        "service_instance": {"create": {"parameters": create}},
        "service_binding": {"create": {"parameters": {"properties": {"role": {"enum": ["read"]}}}}},
    }
    costs = {"costs": [{"amount": {"usd": 5}, "unit": "MONTHLY"}]}
    plan = {"id": f"{id_}-1", "name": "small", "description": "Small", "schemas": schemas}
    plans = [plan | {"free": False, "metadata": costs}]
    service = {"id": id_, "name": "db", "description": "Data", "bindable": True, "plans": plans}
    return Catalog(id_, [service | fields])


def policy(**spec):
    return {"kind": "ServicePolicy", "metadata": {"name": "rules"}, "spec": spec}


def read(text):
    return Reader("default").read({"new.yaml": in_memory(text.encode())})


class Form:
    """As a browser would post it: every field of the last answer, with what has been typed."""

    def __init__(self, *objects, catalogs=None, offering=0):
        self.catalogs = catalogs or [catalog()]
        view, _ = store_of(self.catalogs, ())
        for each in objects:
            view.put(each)
        self.terms = Terms("shop", view, Settings(), NOW)
        self.offering = on_offer(view)[offering]
        self.typed = {"name": "orders"}
        self.fill()

    def fill(self, **typed):
        self.typed |= typed
        self.draft = Draft(self.offering, self.terms, self.typed, read)
        self.typed = {each.id: "" for each in self.draft.parameters.group.walk()} | self.typed
        return self

    def field(self, *path):
        field = self.draft.parameters.group
        for step in path:
            field = field.parts[step] if isinstance(step, int) else field.at((step,))
        return field

    def type(self, *path_and_text):
        *path, text = path_and_text
        return self.fill(**{self.field(*path).id: text})

    @property
    def specs(self):
        """As `validate --catalog` understands the file, which it must accept."""
        assert self.draft.is_valid, (self.draft.general, self.draft.faulty_fields)
        declarations = read(self.draft.text)
        problems = (*declarations.problems, *check_against(self.catalogs, declarations, NOW))
        assert [each for each in problems if each.severity == "error"] == []
        return [each.body["spec"] for each in declarations.valid.values()]

    @property
    def parameters(self):
        return self.specs[0].get("parameters", {})


def test_an_untouched_form_declares_the_plan_and_no_default():
    assert Form().specs == [
        {"clusterServiceClassExternalName": "db", "clusterServicePlanExternalName": "small"}
    ]


@settings(max_examples=60, deadline=None)
@given(st.text(min_size=1))
@example("no")
@example("1e3")
@example("0123")
@example("null")
@example("1:30")
@example("2030-01-01")
@example(" größe: 大 # 🙂 ")
@example("a\u202eb\x85")
@example("<<")
def test_text_stays_that_text(text):
    assert Form().type("label", text).parameters == {"label": text}


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("size", " 0123 ", 123),
        ("size", "1e3", 1000),
        ("size", "9007199254740993", 9007199254740993),
        ("share", ".5", 0.5),
        ("share", "1e-7", 1e-7),
        ("share", "1e30", 1e30),
        ("share", "0", 0),
        ("backups", "false", False),
        ("region", '"no"', "no"),
        ("region", '"1"', "1"),
        ("region", "1", 1),
        ("region", "null", None),
        ("tags", "a: 'no'\r\nb: |\r\n  x\r\n  y\r\n", {"a": "no", "b": "x\ny\n"}),
    ],
)
def test_other_values_keep_their_types(name, text, value):
    found = Form().type(name, text).parameters[name]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("size", "1", "must be at least 2"),
        ("size", "2.5", "expected a whole number"),
        ("size", "four", "not a number"),
        ("share", "1e999", "not a number"),
        ("share", "٣", "not a number"),
        ("region", '"se"', "no longer offered"),
        ("tags", "a: no", "YAML versions read the unquoted `no` differently"),
        ("tags", "a: 1", "expected text"),
        ("tags", "a: [", "line "),
        ("tags", "a: b\na: c", "already set"),
        ("tags", "a: b\n---\nc: d", "more than one document"),
    ],
)
def test_a_bad_value_is_named_at_its_field(name, text, said):
    form = Form().type(name, text)
    [problem] = form.field(name).problems
    assert said in problem
    assert form.draft.faulty_fields == [form.field(name)]


def test_a_group_is_left_out_until_it_is_used_and_then_needs_what_is_required():
    form = Form().type("network", "port", "80")
    assert form.field("network", "cidr").problems == ["`cidr` is required; add it"]
    assert form.type("network", "cidr", "::/0").parameters == {
        "network": {"cidr": "::/0", "port": 80}
    }


def test_a_list_grows_by_a_row_and_a_problem_stays_at_its_row_after_one_is_cleared():
    form = Form().type("zones", 0, "eu").type("zones", 1, "x").type("zones", 0, "")
    assert [bool(row.problems) for row in form.field("zones").parts] == [False, True, False]
    form.type("zones", 1, "on").type("rules", 0, "cidr", "a").type("rules", 1, "cidr", "b")
    assert form.parameters == {"zones": ["on"], "rules": [{"cidr": "a"}, {"cidr": "b"}]}


def test_what_is_required_takes_its_default_or_the_operators_or_a_secrets_word():
    schema = SCHEMA | {"required": ["size", "network", "label"]}
    form = Form(catalogs=[catalog(schema, defaultProvisionParameters={"label": "ours"})])
    assert form.draft.faulty_fields == [form.field("network", "cidr")]
    form.type("network", "cidr", "a")
    assert form.parameters == {"size": 4, "network": {"cidr": "a"}}

    [spec] = Form(catalogs=[catalog(schema)]).fill(**{"provision-secret": "more"}).specs
    assert spec["parametersFrom"] == [{"secretKeyRef": {"name": "more", "key": "parameters"}}]
    assert "parameters" not in spec


def test_further_yaml_is_merged_and_checked():
    form = Form().type("network", "cidr", "a")
    further = "provision-further"
    form.fill(**{further: "network: {vpc: 7}\nother: [1]"})
    assert form.parameters == {"network": {"cidr": "a", "vpc": 7}, "other": [1]}
    for bad in ("size: 1", "just text"):
        assert [each.id for each in form.fill(**{further: bad}).draft.faulty_fields] == [further]


def test_a_schema_that_refers_to_itself_ends_in_yaml():
    form = Form(catalogs=[catalog({"properties": {"next": {"properties": {"a": {"$ref": "#"}}}}})])
    assert [*form.field().walk()][-1].control is Control.YAML


def test_a_binding_is_optional_and_has_parameters_of_its_own():
    form = Form().fill(binds="on", credentials="login")
    [role] = form.draft.bind_parameters.group.parts
    assert form.fill(**{role.id: '"read"'}).specs[1] == {
        "instanceRef": {"name": "orders"},
        "secretName": "login",
        "parameters": {"role": "read"},
    }
    assert len(Form(catalogs=[catalog(bindable=False)]).fill(binds="on").specs) == 1


@pytest.mark.parametrize(
    ("typed", "faulty"),
    [
        ({"name": ""}, "name"),
        ({"name": "Not valid"}, "name"),
        ({"name": "taken"}, "name"),
        ({"name": "bound"}, "name"),
        ({"name": "its-secret"}, "credentials"),
        ({"credentials": "Not valid"}, "credentials"),
        ({"bind-secret": "Not valid"}, "bind-secret"),
    ],
)
def test_a_name_must_be_valid_and_free(typed, faulty):
    live = [instance("taken", namespace="shop"), binding("taken", namespace="shop")]
    live[1]["metadata"]["name"], live[1]["spec"]["secretName"] = "bound", "its-secret"
    draft = Form(*live).fill(binds="on", **typed).draft
    assert ([each.id for each in draft.faulty_fields], draft.general) == ([faulty], [])


def test_a_class_that_two_brokers_offer_is_named_so_that_it_is_found():
    form = Form(catalogs=[catalog(), catalog(id_="other")], offering=1)
    assert form.specs == [{"clusterServiceClassName": "other", "clusterServicePlanName": "other-1"}]


def test_a_policy_speaks_at_the_field_beside_the_plans_schema():
    rule = {"schema": {"required": ["backups"]}, "message": "Production needs backups."}
    form = Form(policy(parameters=[rule])).type("size", "1")
    assert form.terms.rules_for(form.offering) == ["Production needs backups."]
    assert form.terms.of_plan(form.offering).breaches == ()
    assert form.draft.faulty_fields == [form.field("size"), form.field("backups")]
    assert "ServicePolicy `rules`: Production needs backups" in form.field("backups").problems[0]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"plans": ["cache/*"]}, "does not allow the plan `db/small`"),
        ({"limits": {"monthlyCost": {"usd": 4}}}, "allows this namespace 4.00 USD a month"),
        ({"limits": {"instances": 0}}, "allows this namespace 0 instances"),
    ],
)
def test_a_plan_that_a_policy_refuses_gives_no_file(spec, said):
    [problem] = Form(policy(**spec)).draft.general
    assert said in problem
    elsewhere = {"namespaceSelector": {"matchLabels": {"stage": "production"}}}
    assert Form(policy(**spec, **elsewhere)).draft.is_valid


def test_a_tenants_grant_binds_a_namespace_with_a_source_of_its_own():
    grant = {"name": "shop", "annotations": {names.GRANT_PLANS: "cache/*"}}
    namespace = {"kind": "Namespace", "metadata": grant}
    source = {"kind": "GitSource", "metadata": {"namespace": "shop", "name": "own"}, "spec": {}}
    assert Form(namespace).draft.is_valid
    assert "may not use the plan" in Form(namespace, source).draft.general[0]


def test_a_closed_window_is_only_a_warning():
    window = {"effect": "forbid", "schedule": "0 16 * * fri", "duration": "2h"}
    draft = Form(policy(windows=[window])).draft
    assert draft.is_valid
    assert "no provision until 2030-01-04T18:00:00Z" in draft.warnings[0]


def test_a_password_that_would_be_committed_is_pointed_out():
    form = Form().type("label", "x").type("adminPassword", "x").type("tags", "api_key: x")
    assert form.draft.exposed == ["tags.api_key", "adminPassword"]


@needs_public_files
def test_the_forms_of_real_catalogs_agree_with_validate():
    verdicts = set()
    for file in sorted((SHARED / "corpus/catalogs").iterdir()):
        catalogs = [parse_catalog(file.name, file.read_bytes())]
        for at in range(len(on_offer(store_of(catalogs, ())[0]))):
            form = Form(catalogs=catalogs, offering=at).fill(binds="on")
            for field in (None, *form.field().walk()):
                if field and field.control in (Control.TEXT, Control.NUMBER):
                    form.fill(**{field.id: str(example_of(field.outline))})
                elif field and field.control is Control.CHOICE:
                    form.fill(**{field.id: next(iter(field.choices))})
                problems = check_against(catalogs, read(form.draft.text), NOW)
                assert form.draft.is_valid == all(each.severity != "error" for each in problems)
                verdicts.add(form.draft.is_valid)
    assert verdicts == {True, False}
