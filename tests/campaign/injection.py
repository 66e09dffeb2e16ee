"""One fault in one job: where it goes, and what became of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from campaign.programs import Act, Issue, Replay

# How a fault shows in a trace, which decides what a trace must hold to show it.
ABSENCE, DEATH, DISAGREEMENT, NOBODY, HEALTHY = "absence", "death", "disagreement", "nobody", ""


class Kind(NamedTuple):
    shows_as: str
    inject: Callable
    weight: int = 1  # among the healthy twins
    combines: bool = False  # may be one of two independent faults


class Unsuitable(Exception):
    """This job has no place for this fault."""


@dataclass
class Injection:
    kind: str
    job: object
    rank: object
    step: int
    culprits: tuple = ()  # filled in when it strikes
    struck: int | None = None
    group: str = "world"  # where a disagreement is
    is_tie: bool = False

    @property
    def program(self):
        return self.job.programs[self.rank.number]

    @property
    def code(self):
        return self.program.steps[self.step]

    def strike(self, *_):
        self.struck = self.job.clock.now
        self.culprits = self.culprits or (self.rank,)

    def pick(self, wanted=lambda instruction: isinstance(instruction, Issue | Replay), code=None):
        places = [n for n, instruction in enumerate(code or self.code) if wanted(instruction)]
        require(places)
        return self.job.random.choice(places)

    def insert(self, action):
        self.code.insert(self.pick(), Act(action))

    def soon(self, action):
        """At any moment of the step, whatever the main thread is doing by then."""

        def strike():
            if self.rank.runs() and not self.rank.is_failing:
                self.strike()
                action(self.rank)

        delay = self.job.random.uniform(0, 0.8) * self.job.plan.step_time
        self.insert(lambda rank: rank.clock.after(delay, strike))

    def replace(self, place, length, *instructions):
        self.group = self.code[place].ops[0].group
        self.is_tie |= self.job.plan.width <= 2 and len(self.peers()) <= 2
        self.code[place : place + length] = [Act(self.strike), *instructions]

    def meeting(self):
        """The first collective of its group that the rank issued once the fault had struck."""
        comm = self.job.comm(self.group, self.rank.number)
        issued = [m for m in comm.meetings.values() if m.issued.get(self.rank, -1) >= self.struck]
        return min(issued, key=lambda meeting: meeting.issued[self.rank], default=None)

    def peers(self):
        return self.job.plan.members(self.group, self.rank.number)


def require(condition):
    if not condition:
        raise Unsuitable
