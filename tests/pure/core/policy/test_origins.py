"""Which policies bind a record, when the labels of its namespace are not on record."""

import pytest

from agent.core.cluster.store import Store
from agent.core.policy.origins import policies_of
from agent.model import kinds, names
from agent.model.objects import with_annotations, with_metadata
from tests.simulation.model_api import plain_object
from tests.simulation.service_policies.common import policy

ORIGIN = {"namespace": "shop", "name": "orders"}
RECORD = plain_object(kinds.RETAINED, "shop.orders", spec={"externalID": "1", "origin": ORIGIN})
PRODUCTION = policy("production", namespaceSelector={"matchLabels": {"stage": "production"}})
ELSEWHERE = policy(
    "elsewhere",
    namespaceSelector={"matchLabels": {"stage": "x", "kubernetes.io/metadata.name": "other"}},
)


@pytest.mark.parametrize("note", [None, "{", "[]", '{"uid": "1", "labels": 3}'])
def test_without_its_namespace_each_that_may_have_selected_it_does(note):
    record = with_annotations(RECORD, {names.ORIGIN_NAMESPACE: note})
    assert policies_of(record, Store([PRODUCTION, ELSEWHERE])) == [PRODUCTION]


def test_a_namespace_of_its_name_settles_it():
    shop = with_metadata(plain_object(kinds.NAMESPACE, "shop"), uid="1", labels={"stage": "x"})
    assert policies_of(RECORD, Store([PRODUCTION, ELSEWHERE, shop])) == []
