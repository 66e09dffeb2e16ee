"""A whole job: its hosts, its ranks, and the launcher and the people who end it."""

from dataclasses import dataclass, field
from signal import SIGKILL, SIGTERM

from campaign.engine import MS, Clock, S
from campaign.fabric import Comm
from campaign.programs import write_program
from campaign.rank import FACT_HOST, Rank

FACT_VERSION, FACT_LAUNCHER = 0, 1
KILL_WAIT = 30 * S
# The variables that give a rank and a job, and whether a failure ends other hosts' ranks too.
LAUNCHERS = {
    "torchrun": ("RANK", "TORCHELASTIC_RUN_ID", False),
    "srun": ("SLURM_PROCID", "SLURM_JOB_ID", True),
    "mpirun": ("OMPI_COMM_WORLD_RANK", "PMIX_NAMESPACE", True),
    "ssh": ("RANK", None, False),
}


@dataclass(eq=False)
class Host:
    name: str
    boot: int
    offset: int
    drift: float
    ranks: list = field(default_factory=list)
    is_down: bool = False
    is_ending: bool = False


class Job:
    def __init__(self, plan, random):
        self.plan, self.random, self.clock = plan, random, Clock()
        spread = random.choice((MS, 50 * MS, 2 * S, 90 * S))
        self.hosts = [
            Host(
                f"node{n}",
                random.getrandbits(62),
                random.randint(-spread, spread),
                random.uniform(-3e-5, 3e-5),
            )
            for n in range(plan.hosts)
        ]
        self.ranks = [Rank(self, n, self.hosts[n // plan.per_host]) for n in range(plan.size)]
        for rank in self.ranks:
            rank.host.ranks.append(rank)
        salt = random.random()
        self.programs = [write_program(plan, n, salt) for n in range(plan.size)]
        self.comms, self.cancelled_by = {}, None
        self.has_losses = self.keeps_graphs = False
        self.nccl, self.architecture = random.choice(("2.27.7", "2.28.9", "2.30.7")), "x86_64"
        self.dump_time = random.choice((MS, 250 * MS, 15 * S, 60 * S))
        self.left_for = random.uniform(90, 1800) * S
        self.reaction_time = random.choice((0.1, 0.1, 1, 5)) * S

    def comm(self, group, number):
        members = self.plan.members(group, number)
        if (group, members) not in self.comms:
            self.comms[group, members] = Comm(self, [self.ranks[n] for n in members], members[0])
        return self.comms[group, members]

    def facts(self, rank):
        rank_variable, job_variable, _ = LAUNCHERS[self.plan.launcher]
        yield FACT_VERSION, f"nccl={self.nccl}"
        yield FACT_HOST, f"architecture={self.architecture}"
        yield FACT_LAUNCHER, f"{rank_variable}={rank.number}"
        if job_variable:
            yield FACT_LAUNCHER, f"{job_variable}=4711"

    def launcher_sees_failure(self, rank):
        if self.plan.launcher != "ssh":
            hosts = self.hosts if LAUNCHERS[self.plan.launcher][2] else [rank.host]
            self.end_hosts(hosts, SIGTERM, self.random.uniform(0.05, 1) * self.reaction_time)

    def end_hosts(self, hosts, signal, delay=0, spread=50 * MS):
        for host in hosts:
            if host.is_ending:
                continue
            host.is_ending = True
            reached = delay + self.random.randrange(spread)
            for place, rank in enumerate(host.ranks):
                self.clock.after(reached + place * MS // 5, rank.kill, signal)
                self.clock.after(reached + KILL_WAIT, rank.kill, SIGKILL)

    def cancel(self):
        signal = self.random.choice((SIGTERM, SIGTERM, SIGKILL))
        self.cancelled_by = self.cancelled_by or signal
        self.end_hosts(self.hosts, signal, spread=self.random.choice((5, 50, 300)) * MS)

    def run(self):
        """A job that is left hanging, or idle, is cancelled in the end."""
        for rank, program in zip(self.ranks, self.programs, strict=True):
            rank.start(rank.main(program))
        self.clock.run()
        self.clock.after(self.left_for, self.cancel)
        self.clock.run()
        for rank in self.ranks:
            rank.close_record()
