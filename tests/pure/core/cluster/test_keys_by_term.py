import random

from agent.core.cluster.keys_by_term import KeysByTerm
from agent.model.objects import Key

TERMS = [("few",), ("many",)]


def test_it_keeps_the_order_of_arrival_and_no_copy_sees_an_edit_of_another():
    rng, indexes = random.Random(0), [(KeysByTerm(), {term: [] for term in TERMS})]
    for step in range(1, 2000):
        (index, expected), term = rng.choice(indexes), rng.choice(TERMS)
        key = Key("Kind", "", str(rng.randrange(3 if term == ("few",) else 20)))
        if key in expected[term]:
            index.remove(term, key)
            expected[term].remove(key)
        else:
            index.add(term, key)
            expected[term].append(key)
        if step % 300 == 0:
            indexes.append((index.copy(), {term: list(keys) for term, keys in expected.items()}))
        for index, expected in indexes:
            assert {term: list(index.get(term)) for term in TERMS} == expected
