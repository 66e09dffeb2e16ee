"""What each rank's main thread is told to do: a list of instructions, which faults then edit."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

INT64, FLOAT16, FLOAT32, BFLOAT16 = 4, 6, 7, 9
SUM, MAX = 0, 2
BATCH_SIZES = (8, 64, 256)
HIDDEN = 4096
MICROBATCHES = 2


class Op(NamedTuple):
    function: str
    group: str
    count: int
    datatype: int = BFLOAT16
    reduction: int = SUM
    peer: int = 0  # or the root


class Issue(NamedTuple):
    """One call, or a group of them, which becomes one kernel."""

    site: str
    ops: tuple
    overlapped: bool = False


class Compute(NamedTuple):
    duration: float


class Join(NamedTuple):
    """Later compute waits for the overlapped communication."""


class Sync(NamedTuple):
    """The host waits for its stream."""


class Pause(NamedTuple):
    duration: float


class Create(NamedTuple):
    group: str


class Destroy(NamedTuple):
    group: str


class Capture(NamedTuple):
    name: int
    body: list


class Replay(NamedTuple):
    name: int


class Act(NamedTuple):
    """A fault's own code: takes the rank, and may be a generator like any thread."""

    action: Callable


class Program(NamedTuple):
    opening: list
    steps: list  # of lists
    closing: list


def issue(site, *op, overlapped=False, **fields):
    return Issue(site, (Op(*op, **fields),), overlapped)


def batch_size(plan, salt, replica, step):
    if not plan.varies_shapes:
        return BATCH_SIZES[1]
    random = Random(f"{salt} {replica} {step}")
    return random.choice(BATCH_SIZES) if plan.serves else 8 * random.randint(8, 64)


def layers(plan, rank, name, count, duration):
    replica = plan.place(rank)[1]
    for layer in range(plan.layers):
        if plan.shards and plan.data > 1 and not plan.serves:
            yield issue(f"{name} weights", "AllGather", "data", 1 << 20)
        yield Compute(duration / plan.layers)
        if plan.passes_ring and plan.data > 1 and not plan.serves and not layer:
            onward = Op("Send", "data", 1 << 21, peer=(replica + 1) % plan.data)
            back = Op("Recv", "data", 1 << 21, peer=(replica - 1) % plan.data)
            yield Issue(f"{name} ring", (onward, back))
        if plan.tensor > 1:
            yield issue(f"{name} layer", "AllReduce", "tensor", count)


def passes(plan, rank, count):
    """The forward and backward passes of a step, in either pipeline schedule."""
    stage, last = plan.place(rank)[0], plan.pipeline - 1
    batches = MICROBATCHES if last else 1
    share = plan.step_time * 0.3 / (batches + last)

    def transfer(site, *moves):
        ops = tuple(
            Op(function, "pipeline", count, peer=stage + direction)
            for function, direction in moves
            if 0 <= stage + direction <= last
        )
        return [Issue(site, ops)] if ops else []

    forward = list(layers(plan, rank, "forward", count, share))
    backward = list(layers(plan, rank, "backward", count, 2 * share))
    take_input, give_output = ("Recv", -1), ("Send", 1)
    take_gradient, give_gradient = ("Recv", 1), ("Send", -1)
    warm = min(last - stage, batches) if plan.interleaves else batches
    code = warm * [*transfer("input", take_input), *forward, *transfer("output", give_output)]
    for steady in range(batches - warm):
        code += [] if steady else transfer("input", take_input)
        code += [*forward, *transfer("turn", give_output, take_gradient), *backward]
        more = [take_input] if steady + 1 < batches - warm else []
        code += transfer("return", give_gradient, *more)
    cool = [*transfer("gradient", take_gradient), *backward, *transfer("pass back", give_gradient)]
    return code + warm * cool


def training_work(plan, rank, batch):
    code = passes(plan, rank, batch * HIDDEN)
    function = "ReduceScatter" if plan.shards else "AllReduce"
    for bucket in range(plan.buckets if plan.data > 1 else 0):
        count = 409_600 * (1 + bucket % 2)
        code.append(Compute(plan.step_time * 0.02))
        code.append(issue("gradients", function, "data", count, FLOAT32, overlapped=plan.overlaps))
    return [*code, Join(), Compute(plan.step_time * 0.04)]


def serving_work(plan, rank, batch):
    code = list(layers(plan, rank, "decode", batch * HIDDEN, plan.step_time * 0.9))
    return [*code, issue("logits", "AllGather", "tensor", batch * 1000, FLOAT32)]


def step_code(plan, rank, step, batch):
    code = [Pause(plan.step_time * 0.01)]
    if plan.serves:
        return [*code, issue("request", "Broadcast", "tensor", 16, INT64), Replay(batch), Sync()]
    code += [Replay(batch)] if plan.captures_step else training_work(plan, rank, batch)
    if (step + 1) % plan.logs_every == 0:
        code.append(issue("norm", "AllReduce", plan.groups()[0], 1, FLOAT32))
        code.append(issue("loss", "AllReduce", "world", 2, FLOAT32))
    return code + ([Sync()] if (step + 1) % plan.syncs_every == 0 else [])


def write_program(plan, rank, salt):
    groups = ["world", *plan.groups()]
    opening = [Create(group) for group in groups]
    opening += [issue("seed", "Broadcast", "world", 1 << 20, FLOAT32), Sync()]
    if plan.serves or plan.captures_step:
        work = serving_work if plan.serves else training_work
        sizes = BATCH_SIZES if plan.serves else BATCH_SIZES[1:2]
        opening += [*work(plan, rank, sizes[0]), Sync()]
        opening += [Capture(batch, work(plan, rank, batch)) for batch in sizes]
    replica = plan.place(rank)[1]
    steps = [
        step_code(plan, rank, step, batch_size(plan, salt, replica, step))
        for step in range(plan.steps)
    ]
    closing = [Sync(), Pause(plan.step_time), issue("barrier", "AllReduce", "world", 1, FLOAT32)]
    closing += [Sync(), *(Destroy(group) for group in reversed(groups))]
    return Program(opening, steps, closing)
