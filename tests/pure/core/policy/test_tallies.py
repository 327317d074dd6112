"""A tally that follows its changes says what a fresh count does."""

from collections import Counter
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from agent.core.policy.spending import Charge, Standing
from agent.core.policy.tallies import Tally
from agent.model.objects import key_of
from tests.support.manifests import instance

NAMES, IDS = st.sampled_from("abcd"), st.sampled_from("123")
PRICES = st.sampled_from([None, {}, {"USD": Decimal(1)}, {"USD": Decimal(2), "EUR": Decimal(2)}])
EDITS = st.lists(st.tuples(NAMES, st.none() | st.tuples(IDS, PRICES, st.sampled_from(Standing))))


@given(EDITS, IDS)
def test_each_id_but_the_askers_counts_once(edits, asked):
    tally, latest = Tally(), {}
    for name, terms in edits:
        id_, price, standing = terms or ("", None, None)
        obj = instance(name, namespace="shop", externalID=id_)
        latest[name] = terms and Charge(obj, "shop", standing, None, price)
        tally.put(key_of(obj), latest[name])

    by_id = {c.obj["spec"]["externalID"]: c for _, c in sorted(latest.items()) if c}
    others = [charge for id_, charge in by_id.items() if id_ != asked]
    holdings = tally.besides(instance("new", namespace="shop", externalID=asked))
    assert {(str(each.monthly), each.is_live): each.count for each in holdings} == Counter(
        (str(each.monthly), each.standing is Standing.LIVE) for each in others
    )
    assert {each.example for each in holdings} <= {key_of(each.obj) for each in others}
