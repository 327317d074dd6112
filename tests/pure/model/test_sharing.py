import json

from hypothesis import given, settings
from hypothesis import strategies as st

from agent.model.sharing import with_shared_parts

# Values that Python takes for equal, and JSON does not.
LOOKALIKES = st.sampled_from([0, 0.0, False, 1, 1.0, True, None, "", "a", "b"])
VALUES = st.recursive(
    LOOKALIKES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(VALUES))
def test_no_value_is_taken_for_another(values):
    for value in values:
        assert json.dumps(with_shared_parts({"spec": value})) == json.dumps({"spec": value})


def test_equal_parts_are_held_once():
    texts = (f'{{"name": "{name}", "spec": {{"plans": ["small"]}}}}' for name in "abc")
    specs = [with_shared_parts(json.loads(text))["spec"] for text in texts]
    assert len({*map(id, specs)}) < len(specs)
