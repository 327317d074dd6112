"""One seeded schedule: people edit, delete and blunder while faults strike; then all must heal.

It is an opening and a few rounds, each of which ends at rest.
"""

import random
from collections import Counter
from contextlib import closing
from functools import cache
from unittest.mock import patch

from agent.loops import parsing
from agent.render import kustomize
from tests.simulation import model_kustomize
from tests.simulation.chaos import LEDGER_FAULTS
from tests.simulation.convergence import check_converged, listed_as_retained
from tests.simulation.diffs import Diffs
from tests.simulation.generator import accidents, disasters, draw, policies, remedies
from tests.simulation.generator.backups import Backups
from tests.simulation.generator.draw import Round
from tests.simulation.generator.opening import draw_opening, set_the_scene
from tests.simulation.generator.team import Team
from tests.simulation.habits import Habit, draw_habits
from tests.simulation.labels import Labels, Wish
from tests.simulation.oracle import Oracle, require
from tests.simulation.promises import Promises
from tests.simulation.world import Simulation

SCHEDULES = 900  # In `make test`.
_SHARE_WITH_LEDGERS = 0.33
_SHARE_WITH_POLICIES = 0.1
_MOST_PASSAGES = 5000  # Several times what the largest schedule takes.


class ScheduleFailedError(AssertionError):
    pass


def run_schedule(seed, prepare=lambda sim: None):
    """Returns the trace. `prepare` is given the simulation before anything happens in it."""
    with (
        closing(Simulation(seed)) as sim,
        patch.object(kustomize, "build", model_kustomize.build),
        patch.object(parsing, "read_file", cache(parsing.read_file)),  # Only to save time.
    ):
        prepare(sim)
        try:
            Schedule(sim, seed).run()
        except Exception as error:
            replay = f"Replay it with: python -m tests.simulation.soak --seed {seed}"
            message = f"Seed {seed}: {error}\n{sim.last_steps(40)}\n{replay}"
            failure = ScheduleFailedError(message)
            failure.trace = sim.trace
            raise failure from error
        return sim.trace


class Schedule:
    def __init__(self, sim, seed):
        self.sim, self.rng, labels = sim, random.Random(f"people {seed}"), Labels()
        self._vendor = random.Random(f"habits {seed}")
        sim.broker.habits = draw_habits(self._vendor)
        self.oracle = oracle = Oracle(labels, sim.broker, sim.loop.time)
        self.backups = Backups(sim, oracle)
        self.team = Team(sim, self.rng, labels, self.backups, oracle.instances_of)
        self.diffs = Diffs(sim, labels, oracle)
        self._next_event = draw.first_event(seed)
        self._fate = random.Random(f"ledgers {seed}")
        has_ledgers = {"has_ledgers": self._fate.random() < _SHARE_WITH_LEDGERS}
        self._opening = draw_opening(self.rng, self._next_event.needs | has_ledgers)
        self.team.on_command, self.team.before_merge = self.diffs.commanded, self._before_merge
        # Each push takes two writes of the source's status.
        sim.chaos.most_passages = _MOST_PASSAGES * (1.5 if self._opening.has_ledgers else 1)
        self._administrator = random.Random(f"policies {seed}")
        self._rules = policies.Rules(self.team, self._administrator)
        sim.tell(oracle, Promises(sim, oracle, labels), self.diffs, self.backups, self._rules)

    def run(self):
        set_the_scene(self.team, self._opening)
        self._come_to_rest()
        rounds = {
            Round.CALM: self._calm_round,
            Round.STORMY: self._stormy_round,
            Round.CONTESTED: self._contested_round,
        }
        for _ in range(self.rng.choice((1, 1, 1, 1, 1, 1, 2, 2, 3))):
            rounds[draw.round_(self.rng, self._next_event)]()
        self._finish()
        if self._administrator.random() < _SHARE_WITH_POLICIES:
            self._round_under_a_policy()
            self._finish()

    def _calm_round(self):
        sim, team = self.sim, self.team
        sim.note("a calm round")
        homes = {each: each.project for each in team.databases}
        for _ in range(self.rng.choice((1, 1, 1, 2, 3))):
            self._someone_acts(Round.CALM)
        named = sum((self.diffs.calls_named(each.source) for each in team.projects), Counter())
        first_call = len(sim.broker.calls)
        sim.run_for(0.01)  # For an edit of a GitSource to reach the agent.
        self._sync()
        # A diff is of one source, and the new one may not edit what the old one still manages.
        handed_over = {each for each, project in homes.items() if each.project is not project}
        self.diffs.check_exactly(named, first_call, {e.id for e in team.outdated | handed_over})
        self._come_to_rest(is_settled=True)

    def _before_merge(self, project, branch):
        """Gives the check to make just after it."""
        if not self.team.is_calm or any(each.spec for each in self.team.accidents):
            return lambda: None
        return self.diffs.foresee_merge(project.source, branch)

    def _stormy_round(self):
        sim = self.sim
        sim.chaos.rates = draw.fault_rates(self.rng) | self._opening.faults
        if self._opening.has_ledgers:
            sim.chaos.rates |= {self._fate.choice(LEDGER_FAULTS): self._fate.choice((0, 0.2, 0.5))}
        self.team.is_calm = False
        sim.note(f"a stormy round: {sim.chaos.rates}, {sim.broker.habits}")
        if Habit.INSISTS_ON_UPGRADES in sim.broker.habits and self._vendor.random() < 0.7:
            sim.broker.release(f"{self.team.number()}.1.0")
            sim.note(f"the broker has the version {sim.broker.version}")
            self.team.outdated |= {*self.team.databases}  # No diff can know what it will refuse.
        for _ in range(self.rng.choice((1, 2, 2, 3, 4))):
            self._someone_acts(Round.STORMY)
            self._pass_some_time()
            if self._opening.has_ledgers and self._fate.random() < 0.4:
                self._disaster_strikes()
        sim.note("faults stop")
        disasters.mend_the_ledgers(self.team)
        sim.broker.clear_faults()
        sim.chaos.rates, self.team.is_calm = {}, True
        while self.team.copies:
            self.team.copies[-1].poll()
            sim.run_for(60)
            self.team.copies.pop().crash()
        self._come_to_rest()

    def _disaster_strikes(self):
        disaster = self._fate.choice(disasters.DISASTERS)
        if subject := disaster(self.team):
            self.sim.note(f"disaster: {disaster.__name__.replace('_', ' ')}: {subject}")
            self.diffs.people_acted()
            self._pass_some_time()

    def _round_under_a_policy(self):
        sim, team, rng = self.sim, self.team, self._administrator
        self._rules.impose()
        sim.chaos.rates, team.is_calm = draw.fault_rates(rng), False
        for action in rng.choices(policies.ACTIONS, k=rng.choice((2, 3, 4))):
            sim.note(f"someone: {action.__name__.replace('_', ' ')}")
            action(team)
            self.diffs.people_acted()
            self._pass_some_time()
        sim.note("faults stop")
        sim.chaos.rates, team.is_calm = {}, True
        sim.poll()
        self._rules.lift()
        self._come_to_rest()

    def _contested_round(self):
        self._someone_acts(Round.CONTESTED)
        self._come_to_rest()

    def _someone_acts(self, round_):
        """Draws again while nothing fits what was drawn."""
        trace = self.sim.trace
        for _ in range(10):
            event, self._next_event = self._next_event or draw.event(self.rng, round_), None
            line = len(trace)
            self.sim.note(f"someone: {event}")
            if subject := event.action(self.team):
                trace[line] += f": {subject}"
                self.diffs.people_acted()
                return
            del trace[line]

    def _pass_some_time(self):
        sim, rng = self.sim, self.rng
        if rng.random() < 0.5:
            sim.run_for(rng.choice((0.004, 0.012, 0.03, 1, 4, 15, 70)) * rng.uniform(0.5, 1.5))
            return
        # The worst moment: the broker has just received a call.
        calls = len(sim.broker.calls)
        self.team.wait_until(lambda: len(sim.broker.calls) > calls, 5)

    def _sync(self):
        """An agent may rightly go on trying until a person helps. In the end, it must rest."""
        self.sim.poll()
        self.sim.try_to_settle(within=900)

    def _come_to_rest(self, is_settled=False):
        team = self.team
        if not is_settled:
            self._sync()
        for database in (e for e in team.databases if e.project and e.wish is Wish.DESTROY):
            around = team.circumstances[database.project]
            held = self.oracle.instances_of(database.id)
            is_refused = any(map(self.sim.broker.insists_on_upgrading, held))
            if database in around.leaving and around.is_ordinary(database) and not is_refused:
                self.oracle.check_went_through(database.id)
        self._help_it_along()
        for project in (each for each in team.projects if not team.accidents_in(each)):
            team.circumstances.pop(project, None)
        self.backups.take(is_at_rest=True)

    def _help_it_along(self):
        for _ in range(8):
            if not (done := remedies.apply_remedies(self.team)):
                return
            self.sim.note(f"someone helps: {done}")
            self.diffs.people_acted()
            self._sync()
        require(False, "What status asks for helps", done)

    def _finish(self):
        team = self.team
        self.sim.note("all is put right")
        if team.accidents:
            while team.accidents:
                accidents.take_back(team)
            self.diffs.people_acted()
            self._come_to_rest()
        if team.outdated:
            remedies.refresh_outdated(team)
            self._come_to_rest()
        wanted = [each for each in team.databases if each.wish is Wish.USE]
        bound = [each.id for each in wanted if each.binding is not None]
        self.oracle.check_end(bound, listed_as_retained(self.sim.cluster))
        check_converged(self.sim, [body for each in wanted for body in each.declarations()])
