"""One seed's job: what was done to it, which records survive, and what they can show."""

from random import Random
from signal import SIGKILL

from campaign.engine import MS, S
from campaign.faults import FAULTS
from campaign.injection import ABSENCE, DEATH, DISAGREEMENT, HEALTHY, Injection, Unsuitable, require
from campaign.job import Job
from campaign.plan import draw_plan, weighted
from campaign.recorder import EXIT, FLUSH
from campaign.twins import TWINS

KINDS = FAULTS | TWINS
HEALTHY_SHARE, DOUBLE_SHARE = 1 / 3, 0.1
LOSSES = {"none": 80, "one rank": 7, "one host": 7, "unsalvaged": 6}
# A trace that goes on for this long after another's shows that the two did not end together.
OUTLIVES = 3 * S


def draw_kinds(random):
    if random.random() < HEALTHY_SHARE:
        return [weighted(random, {name: kind.weight for name, kind in TWINS.items()})]
    if random.random() < DOUBLE_SHARE:
        return random.choices([name for name in FAULTS if FAULTS[name].combines], k=2)
    return [random.choice(list(FAULTS))]


def name_of(seed):
    kinds = draw_kinds(Random(seed))
    return "two faults" if len(kinds) > 1 else kinds[0]


class Case:
    def __init__(self, seed):
        self.seed, self.random = seed, Random(seed)
        self.kinds = draw_kinds(self.random)
        self.name = name_of(seed)
        self.is_healthy = KINDS[self.kinds[0]].shows_as == HEALTHY
        while not self.try_job():
            continue
        self.loss = weighted(self.random, LOSSES)
        self.kept = {rank: (rank.last_beat, rank.end) for rank in self.job.ranks}
        self.lose_tails()
        self.culprits = {rank.number for fault in self.faults for rank in fault.culprits}
        if self.is_healthy:
            self.culprits = set()
        self.doubts = [doubt for fault in self.faults if (doubt := self.doubt(fault))]

    def try_job(self):
        """The fault is drawn first, and then jobs until one has a place for it."""
        plan = draw_plan(self.random)
        self.job = job = Job(plan, self.random)
        step = self.random.randrange(plan.steps)
        try:
            require(len(self.kinds) == 1 or plan.size >= 6)
            ranks = self.random.sample(job.ranks, len(self.kinds))
            self.faults = [
                Injection(kind, job, rank, step)
                for kind, rank in zip(self.kinds, ranks, strict=True)
            ]
            for fault in self.faults:
                KINDS[fault.kind].inject(fault)
        except Unsuitable:
            return False
        job.run()
        # One fault can hold the other's rank up before it strikes, which leaves a single fault.
        return len(self.faults) == 1 or all(fault.culprits for fault in self.faults)

    def lose_tails(self):
        job, random = self.job, self.random
        for rank in job.ranks:
            exited = rank.end.startswith(f'"how":{EXIT}')
            if rank.host.is_down or (self.loss == "unsalvaged" and not exited):
                self.cut(rank, rank.last_beat - random.randrange(FLUSH))
        if self.loss in ("one rank", "one host"):
            rank = random.choice(job.ranks)
            busy_until = max((k.end or k.issued for k in rank.gpu.kernels), default=rank.last_beat)
            earliest = busy_until - 2 * job.plan.step_time
            time = random.uniform(earliest, random.choice((busy_until, rank.last_beat)))
            whole_host = self.loss == "one host" and len(job.hosts) > 1
            for other in rank.host.ranks if whole_host else [rank]:
                self.cut(other, int(time) - random.randrange(FLUSH))

    def cut(self, rank, time):
        self.kept[rank] = min(time, self.kept[rank][0]), None

    def until(self, rank):
        return self.kept[rank][0]

    def is_whole(self, rank):
        return self.kept[rank][1] is not None

    def doubt(self, fault):
        """Why no reader of these traces could be sure of this fault; None if one could."""
        shows_as, ranks = KINDS[fault.kind].shows_as, self.job.ranks
        if fault.is_tie:
            return "tie"
        if shows_as == HEALTHY:
            if self.job.cancelled_by == SIGKILL and any(rank.gave_up for rank in ranks):
                return "hidden"  # it reads as the death of the hosts that were reached first
            return None if any(map(self.is_whole, ranks)) else "lost"
        if shows_as == DISAGREEMENT:
            return self.doubt_disagreement(fault)
        others = [rank for rank in ranks if rank not in fault.culprits]
        if shows_as == ABSENCE:
            if len(self.faults) > 1 and not self.is_awaited(fault):
                return "hidden"
            seen = [self.until(rank) > fault.struck + OUTLIVES for rank in (fault.rank, *others)]
            return None if seen[0] and any(seen[1:]) else "lost"
        if shows_as == DEATH:
            return None if self.is_seen_to_die(fault, others) else "lost"
        # No rank is cleared of a hang unless its trace shows it waiting there too.
        cleared = (self.is_whole(r) or self.until(r) > r.last_move() + OUTLIVES for r in ranks)
        return None if all(cleared) else "lost"

    def doubt_disagreement(self, fault):
        peers = [self.job.ranks[n] for n in fault.peers() if n != fault.rank.number]
        settled = fault.struck + 2 * self.job.plan.step_time + OUTLIVES
        seen = [self.is_whole(rank) or self.until(rank) > settled for rank in (fault.rank, *peers)]
        if not seen[0] or sum(seen[1:]) < min(2, len(peers)):
            return "lost"
        if len(self.faults) == 1:
            return None
        meeting = fault.meeting()
        rivals = {rank for other in self.faults for rank in other.culprits}
        witnesses = meeting.issued.keys() - rivals if meeting else ()
        both_differ = all(KINDS[kind].shows_as == DISAGREEMENT for kind in self.kinds)
        opposed = len(meeting.issued.keys() & rivals) if meeting and both_differ else 1
        enough = len(witnesses) > opposed or len(witnesses) == len(peers)
        return None if enough else "hidden"

    def is_awaited(self, fault):
        """Whether, for long enough, it held a peer up and was not itself held up by the other."""
        rank, time = fault.rank, fault.struck + OUTLIVES

        def meetings(process):
            for kernel in process.gpu.kernels:
                if kernel.start is not None and kernel.start < time < (kernel.end or time + 1):
                    yield from (meeting for meeting, _, _ in kernel.parts)

        if rank.last_beat < time or any(meetings(rank)):
            return False
        waiting = (m for other in self.job.ranks if other.last_beat > time for m in meetings(other))
        return any(rank in meeting.ranks() for meeting in waiting)

    def is_seen_to_die(self, fault, others):
        """By its own last records; or its trace stops while the others go on and get errors.

        Without such an error, a link that stalled and a tail that was lost leave the same trace.
        """
        if self.is_whole(fault.rank):
            return any(self.until(rank) > fault.struck for rank in others)
        if self.until(fault.rank) < fault.rank.last_beat - FLUSH:
            return False
        spoke_in_time = self.until(fault.rank) > fault.struck + 30 * MS
        if spoke_in_time and fault.kind in ("creation-out-of-memory", "network-error"):
            return True
        outlived = all(self.until(rank) > fault.rank.last_beat + OUTLIVES for rank in others)
        return outlived and any(r.saw_error and r.saw_error < self.until(r) for r in others)

    def trace(self):
        return "".join(
            line for rank in self.job.ranks for line in rank.recorder.lines(*self.kept[rank])
        )

    def describe(self):
        lines = [f"seed {self.seed}: {self.job.plan}", f"tails lost: {self.loss}"]
        for fault in self.faults:
            when = f", at {fault.struck / S:.3f} s" if fault.struck else ""
            lines.append(f"{fault.kind}: rank {fault.rank.number}, step {fault.step}{when}")
        lines.append(f"culprits: {sorted(self.culprits)}; doubts: {self.doubts or 'none'}")
        for rank in self.job.ranks:
            until, end = self.kept[rank]
            lines.append(
                f"  rank {rank.number} on {rank.host.name}: ran until {rank.last_beat / S:.3f} s;"
                f" trace until {until / S:.3f} s, {end or 'no end'}"
            )
        return "\n".join(lines)
