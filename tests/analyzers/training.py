"""Synthetic training jobs, as programs of compute and communication. Times are in seconds."""

import random

from synthetic import Job, shift_clocks, write_events

BULK = 1 << 22


class Training(Job):
    """Each rank has one stream, whose clock is `now`. Its host enqueues ahead unless it pauses."""

    def __init__(self, size, per_host=1, seed=0):
        super().__init__(size)
        for rank in self.ranks:
            self.events[rank][0] |= {
                "text": f"node{rank // per_host}",
                "boot": 1 + rank // per_host,
            }
        self.now = dict.fromkeys(self.ranks, 0.1)
        self.called = dict.fromkeys(self.ranks, 0.05)
        self.noise = random.Random(seed)

    def compute(self, seconds, ranks=None):
        """`seconds` is a number, or gives one for a rank."""
        for rank in self.ranks if ranks is None else ranks:
            length = seconds(rank) if callable(seconds) else seconds
            self.now[rank] += length * self.noise.lognormvariate(0, 0.01)

    def pause(self, rank, seconds):
        self.now[rank] += seconds
        self.called[rank] = self.now[rank]

    def issue(self, rank, comm, name, end, **fields):
        self.called[rank] += 1e-5
        self.op(rank, comm, name, self.called[rank], self.now[rank] + 2e-5, end, **fields)
        self.now[rank] = end

    def reduce(self, comm=None, seconds=1e-3, count=BULK, name="all-reduce"):
        members = self.comms[(comm or self.world) - 1]
        end = max(self.now[rank] for rank in members) + 2e-5 + seconds
        for rank in members:
            self.issue(rank, comm or self.world, name, end, count=count)

    def send(self, source, destination, seconds=2e-4):
        end = max(self.now[source], self.now[destination]) + 2e-5 + seconds
        self.issue(source, self.world, "send", end, peer=destination, count=BULK)
        self.issue(destination, self.world, "receive", end, peer=source, count=BULK)

    def pipeline(self, stages, work, micro_batches=4, link=lambda a, b: 2e-4):
        """All forward passes and then all backward ones, on the ranks in `stages`."""
        for order, share in ((stages, 1 / 3), (stages[::-1], 2 / 3)):
            for _ in range(micro_batches):
                for rank, onward in zip(order, [*order[1:], None], strict=True):
                    self.compute(work(rank) * share, [rank])
                    if onward is not None:
                        self.send(rank, onward, link(rank, onward))

    def report(self, lab, *options):
        """With each process's clock off by seconds."""
        self.end(max(self.now.values()) + 0.01)
        events = shift_clocks(self.all_events(), lambda process: (int(process, 16) % 7, 2e-5))
        return lab.report(*options, write_events(events, lab.traces))


def data_parallel(steps, work=lambda rank, step: 0.05, size=4, before=lambda job, step: None):
    job = Training(size)
    for step in range(steps):
        before(job, step)
        job.compute(lambda rank, step=step: work(rank, step))
        job.reduce()
    return job


def two_pipelines(steps, work=lambda rank: 0.01, stages=3, micro_batches=4):
    """Ranks 0, 2, 4 are one replica's stages, and 1, 3, 5 the other's."""
    job = Training(2 * stages)
    pairs = [job.comm([2 * stage, 2 * stage + 1]) for stage in range(stages)]
    for _ in range(steps):
        for replica in range(2):
            job.pipeline(
                job.ranks[replica::2],
                work,
                micro_batches[replica] if isinstance(micro_batches, list) else micro_batches,
            )
        for pair in pairs:
            job.reduce(pair)
        job.compute(1e-3)
    return job


def step_time(job, steps):
    return (max(job.now.values()) - 0.1) / steps
