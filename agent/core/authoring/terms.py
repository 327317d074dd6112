"""What the policies, and a tenant's grants, say of a new instance in one namespace."""

from dataclasses import dataclass, replace
from datetime import datetime

from agent.core.authoring.new_objects import new_instance
from agent.core.catalog.offerings import Offering
from agent.core.cluster import indexes
from agent.core.cluster.store import View
from agent.core.policy.bills import Bill, with_limits
from agent.core.policy.choices import Choice, choice_of, is_among
from agent.core.policy.judge import Wanted, judge
from agent.core.policy.selection import policies_for
from agent.core.policy.spending import charges_in
from agent.core.policy.trust import Trust, trust_in
from agent.core.policy.verdicts import Refusal
from agent.core.schema.violations import Violation
from agent.model import kinds
from agent.model.health import BlockedError
from agent.model.journal import Verb
from agent.model.objects import Json, key_of, spec_of
from agent.model.settings import Settings


@dataclass(frozen=True, slots=True)
class Verdict:
    breaches: tuple[Violation, ...] = ()  # Their paths start at the instance.
    awaited: str = ""  # A window that is closed now.


@dataclass(frozen=True, slots=True)
class Terms:
    namespace: str
    view: View
    settings: Settings
    now: datetime

    @property
    def bill(self) -> Bill:
        return with_limits(Bill(self.namespace, charges_in(self.namespace, self.view)), self.view)

    def of_plan(self, offering: Offering) -> Verdict:
        """Whatever the parameters are going to be."""
        instance = new_instance(offering, self.namespace, "", self.view)
        return self.of_instance(instance, replace(choice_of(offering), is_partial=True))

    def of_instance(self, instance: Json, choice: Choice) -> Verdict:
        wanted = Wanted(instance, self.namespace, Verb.PROVISION, choice)
        try:
            delay = judge(wanted, self.view, self.now, grants=self._grants)
        except Refusal as refusal:
            return Verdict(tuple(refusal.violations))
        except BlockedError as blocked:
            return Verdict((Violation(blocked.path, blocked.message, blocked.suggestion),))
        return Verdict(awaited=delay.awaited if delay else "")

    def rules_for(self, offering: Offering) -> list[str]:
        """What the policies ask of the plan's parameters, in their own words."""
        plan = choice_of(offering).plan
        return [
            rule.get("message") or f"ServicePolicy `{key_of(policy).name}` limits the parameters."
            for policy in policies_for(self.namespace, self.view)
            for rule in spec_of(policy).get("parameters") or ()
            if is_among(plan, rule.get("plans", ["*"]))
        ]

    @property
    def _grants(self) -> Trust | None:
        """A namespace that has a source of its own is taken to declare its instances there."""
        sources = map(key_of, self.view.find(indexes.of_kind(kinds.SOURCE)))
        own = next((each for each in sources if each.namespace == self.namespace), None)
        return trust_in(own, self.view, self.settings) if own else None
