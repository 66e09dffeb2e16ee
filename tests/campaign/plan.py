"""What kind of job to run, and where: drawn at random, before any fault is."""

from dataclasses import dataclass

from campaign.engine import MS, S

SIZES = {2: 4, 3: 2, 4: 22, 6: 7, 8: 28, 12: 8, 16: 16, 24: 4, 32: 6, 64: 3}


@dataclass
class Plan:
    tensor: int
    data: int
    pipeline: int
    per_host: int
    serves: bool  # replays graphs for batches of several sizes; otherwise it trains
    steps: int
    step_time: int
    layers: int
    shards: bool  # all-gathers weights and reduce-scatters gradients
    buckets: int
    overlaps: bool  # gradients are reduced beside the backward pass
    interleaves: bool  # one forward, one backward, with grouped sends and receives
    passes_ring: bool  # data-parallel neighbours exchange blocks
    varies_shapes: bool  # each replica's activations change size from step to step
    logs_every: int  # steps between two reductions of the norm and the loss
    syncs_every: int  # steps between two waits of the host for its GPU
    stream_per_comm: bool
    captures_step: bool
    reuses_buffers: bool
    splits: bool  # makes its groups with ncclCommSplit
    connects_lazily: bool  # a first operation holds the host until its peers call too
    network: str  # between hosts
    gpu_clock: str
    launcher: str
    watchdog: int  # its time-out, or 0
    watchdog_aborts: bool

    @property
    def width(self):
        """How many ranks run the same code."""
        return self.tensor * self.data

    @property
    def size(self):
        return self.width * self.pipeline

    @property
    def hosts(self):
        return -(-self.size // self.per_host)

    def place(self, rank):
        """(stage, replica, index in the tensor-parallel group)"""
        return rank // self.width, rank % self.width // self.tensor, rank % self.tensor

    def members(self, group, rank):
        stage, replica, index = self.place(rank)
        first = stage * self.width
        return {
            "world": range(self.size),
            "tensor": range(rank - index, rank - index + self.tensor),
            "data": range(first + index, first + self.width, self.tensor),
            "pipeline": range(replica * self.tensor + index, self.size, self.width),
        }[group]

    def groups(self):
        sizes = {"tensor": self.tensor, "data": self.data, "pipeline": self.pipeline}
        if self.serves:
            del sizes["data"]
        return [name for name, size in sizes.items() if size > 1]


def weighted(random, weights):
    return random.choices(list(weights), list(weights.values()))[0]


def draw_plan(random):
    def chance(share):
        return random.random() < share

    size, serves = weighted(random, SIZES), chance(0.15)
    tensor = random.choice([n for n in (1, 1, 2, 4, 8) if size % n == 0])
    pipeline = random.choice([n for n in (1, 1, 1, 2, 3, 4) if size // tensor % n == 0])
    if serves and tensor == 1:
        return draw_plan(random)
    pipeline = 1 if serves else pipeline
    captures_step = not serves and chance(0.08)
    return Plan(
        tensor=tensor,
        data=size // tensor // pipeline,
        pipeline=pipeline,
        per_host=random.choice([n for n in (1, 2, 4, 4, 8, 8, 8) if n >= tensor]),
        serves=serves,
        steps=random.randint(4, max(5, min(24, 160 // size))),
        step_time=int(20 * MS * 100 ** random.random()),
        layers=random.randint(1, 3 if size * pipeline <= 16 else 1),
        shards=chance(0.35),
        buckets=random.randint(1, 3),
        overlaps=chance(0.6),
        interleaves=chance(0.5),
        passes_ring=chance(0.12),
        varies_shapes=serves or not captures_step and chance(0.2),
        logs_every=random.choice((1, 1, 3, 1000)),
        syncs_every=random.choice((1, 1, 1, 2, 4)),
        stream_per_comm=chance(0.7),
        captures_step=captures_step,
        reuses_buffers=chance(0.5),
        splits=chance(0.5),
        connects_lazily=chance(0.7),
        network=random.choice(("sockets", "rdma")),
        gpu_clock=weighted(random, {"cupti": 5, "marks": 3, "progress": 2}),
        launcher=weighted(random, {"torchrun": 5, "srun": 3, "mpirun": 1, "ssh": 1}),
        watchdog=random.choice((0, 60, 120, 600, 600, 1800)) * S,
        watchdog_aborts=chance(0.5),
    )
