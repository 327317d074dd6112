"""Which source `diff` compares with."""

import pytest

from agent.core.cluster.store import Store
from agent.loops.source.comparison import meant_source
from agent.model.sight import ClusterName, Sight


@pytest.mark.parametrize(
    ("known", "name", "guess", "meant", "agent"),
    [
        (["ops/platform"], "default", True, "ops/platform", "ops"),
        (["shop/services"], "default", True, "shop/services", ""),
        (["ops/a", "shop/b"], "default", True, "shop/default", "shop"),
        (["ops/a", "shop/b"], "a", True, "ops/a", "ops"),
        (["ops/a"], "typo", True, "shop/typo", "shop"),
        (["ops/a"], "default", False, "given/default", "given"),
        (["shop/b"], "shop/b", False, "shop/b", "given"),
    ],
)
def test_a_team_need_not_name_its_only_source(known, name, guess, meant, agent):
    places = (dict(zip(("namespace", "name"), each.split("/"), strict=True)) for each in known)
    view = Store({"kind": "GitSource", "metadata": each} for each in places)
    key, home = meant_source(name, "given", view, Sight(ClusterName("", ""), "shop"), guess)
    assert (key.path, home) == (meant, agent)
