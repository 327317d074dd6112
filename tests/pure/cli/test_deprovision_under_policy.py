"""`brokersync deprovision` does not promise what a policy forbids."""

from datetime import UTC, datetime, timedelta

import pytest

from agent.cli.deprovision import _check_policies
from agent.model import kinds
from agent.model.errors import PermanentError
from agent.model.marks import Deprovision, with_mark
from agent.model.objects import with_metadata
from tests.simulation.model_api import plain_object
from tests.simulation.service_policies.common import freeze, policy
from tests.support.manifests import instance

NOW = datetime(2030, 1, 1, tzinfo=UTC)
BEGAN = NOW - timedelta(days=2)
MARK = Deprovision(BEGAN + timedelta(days=30), grace_began=BEGAN)
BINNED = with_mark(with_metadata(instance("orders", namespace="shop"), uid="1"), MARK)
RETAINED = with_metadata(
    plain_object(kinds.RETAINED, "shop.orders", spec={}), creationTimestamp="2029-12-30T00:00:00Z"
)

each_removed = pytest.mark.parametrize("obj", [BINNED, RETAINED], ids=["binned", "retained"])


@each_removed
def test_it_is_refused_until_the_longest_grace_period_ends(obj):
    periods = [policy(f"for-{days}", deletion={"grace": f"{days}d"}) for days in (1, 3, 5)]
    assert _check_policies(obj, periods[:1], NOW) == []
    refusal = r"`for-5` keeps .*orders until 2030-01-04T00:00:00Z.* an administrator must shorten"
    with pytest.raises(PermanentError, match=refusal):
        _check_policies(obj, periods, NOW)


@each_removed
def test_what_a_policy_protects_is_refused(obj):
    with pytest.raises(PermanentError, match="`rules` sets the deletion policy `protect`"):
        _check_policies(obj, [policy(deletion={"policy": "protect"})], NOW)


@each_removed
def test_a_wait_for_a_window_is_told_beforehand(obj):
    wait, remedy = _check_policies(obj, [policy(windows=freeze("deprovision"))], NOW)
    assert "until 2030-01-01T02:00:00Z" in wait and "brokersync override" in remedy
