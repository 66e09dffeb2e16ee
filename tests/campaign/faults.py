"""The faults. Each edits a job before it runs."""

from signal import SIGKILL, SIGSEGV

from campaign.engine import MS, Flag, S
from campaign.fabric import REMOTE_ERROR, completion_error
from campaign.gpu import FOREVER
from campaign.injection import ABSENCE, DEATH, DISAGREEMENT, NOBODY, Kind, require
from campaign.programs import (
    BATCH_SIZES,
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    MAX,
    Act,
    Compute,
    Create,
    Issue,
    Replay,
    step_code,
)
from campaign.rank import CUDA_ERROR, FACT_HOST
from campaign.recorder import HELPER

SYSTEM_ERROR, LAUNCH_FAILED, SCOPE_COMM = 2, 719, 2


def calls(*functions, least=0):
    return lambda i: (
        isinstance(i, Issue) and i.ops[0].function in functions and i.ops[0].count >= least
    )


SYNCHRONISING = calls("AllReduce", "AllGather", "ReduceScatter")


def shapes_hide_it(fault):
    """In a pair whose sizes change with its own data, either could be the one that is off."""
    plan = fault.job.plan
    return plan.varies_shapes and plan.tensor <= 2 and plan.tensor * plan.pipeline > 1


def wrong(wanted, change):
    def inject(fault):
        place = fault.pick(wanted)
        issue = fault.code[place]
        op = issue.ops[0]
        changed = op._replace(**change(op, fault.job.random))
        fault.replace(place, 1, issue._replace(ops=(changed,)))
        fault.is_tie |= changed.count != op.count and op.group == "tensor" and shapes_hide_it(fault)

    return inject


def other_function(op, _):
    return {"function": "AllGather" if op.function == "AllReduce" else "AllReduce"}


def other_type(op, random):
    return {"datatype": random.choice(sorted({FLOAT16, FLOAT32, BFLOAT16} - {op.datatype}))}


def skip_operation(fault):
    fault.replace(fault.pick(SYNCHRONISING), 1)


def extra_operation(fault):
    place = fault.pick(SYNCHRONISING)
    issue = fault.code[place]
    metric = Issue("metric", (issue.ops[0]._replace(function="AllReduce", count=3),))
    fault.replace(place, 1, fault.job.random.choice((issue, metric)), issue)


def change_steps(fault):
    plan = fault.job.plan
    fault.group = plan.groups()[0]
    fault.is_tie = plan.size == 2


def extra_step(fault):
    change_steps(fault)
    plan = fault.job.plan
    code = step_code(plan, fault.rank.number, plan.steps, BATCH_SIZES[1])
    fault.program.steps.append([Act(fault.strike), *code])


def skip_step(fault):
    change_steps(fault)
    fault.is_tie |= shapes_hide_it(fault)
    fault.code[:] = [Act(fault.strike)]


def wrong_graph(fault):
    require(fault.job.plan.serves)
    place = fault.pick(lambda instruction: isinstance(instruction, Replay))
    other = fault.job.random.choice([n for n in BATCH_SIZES if n != fault.code[place].name])
    fault.code[place : place + 1] = [Act(fault.strike), Replay(other)]
    fault.group, fault.is_tie = "tensor", shapes_hide_it(fault)


def norm_and_loss(fault):
    """Two operations in a row, on two communicators that share ranks."""
    require(fault.step > 0 and fault.job.plan.logs_every == 1)
    place = fault.pick(lambda instruction: getattr(instruction, "site", "") == "norm")
    return place, *fault.code[place : place + 2]


def swap_order(fault):
    place, norm, loss = norm_and_loss(fault)
    fault.replace(place, 2, loss, norm)
    fault.is_tie = fault.job.plan.size == 2


def free_behind_other_thread(fault):
    place, norm, loss = norm_and_loss(fault)
    require(fault.job.plan.stream_per_comm)

    def free(rank):
        rank.start(rank.issue(loss._replace(overlapped=True), HELPER))
        yield MS
        fault.strike()
        yield from rank.free_host_memory()

    fault.code[place : place + 2] = [Act(free), norm]


def receive_first(fault):
    place = fault.pick(lambda instruction: getattr(instruction, "site", "").endswith("ring"))
    site = fault.code[place].site
    for program in fault.job.programs:
        code = program.steps[fault.step]
        at = next(n for n, i in enumerate(code) if getattr(i, "site", "") == site)
        send, receive = code[at].ops
        code[at : at + 1] = [Issue("receive", (receive,)), Issue("send", (send,))]


def fail_creation(rank, result, message, shm_free=500 << 30):
    def inside(call, _):
        yield rank.random.uniform(10, 300) * MS
        parent = int(rank.plan.splits and "world" in rank.comms)
        rank.fail_call(call, parent, result, message)
        rank.recorder.add("fact", kind=FACT_HOST, text=f"shm-free={shm_free}")
        rank.recorder.add("retire", scope=SCOPE_COMM, id=rank.serials["comm"])
        yield from rank.fail()

    rank.inside_call = inside


def creation_out_of_memory(fault):
    def arm(rank):
        fault.strike()
        fail_creation(rank, CUDA_ERROR, "Cuda failure 2 'out of memory'")

    opening = fault.program.opening
    opening.insert(fault.pick(lambda i: isinstance(i, Create), opening), Act(arm))


def small_shm(fault):
    message = (
        "Error while creating shared memory segment /dev/shm/nccl-aB3xYz (size 9637888),"
        " error: No space left on device (28)"
    )
    for rank in fault.job.ranks:
        fail_creation(rank, SYSTEM_ERROR, message, 1216512)


def never_join(fault):
    """It leaves out the last group, and goes on to a collective that its peers never reach."""
    place = len(fault.job.plan.groups())
    fault.program.opening[place] = Act(fault.strike)


def destroy_under_graph(fault):
    require(fault.job.plan.serves or fault.job.plan.captures_step)
    fault.job.keeps_graphs = True


def dead_path(fault):
    group = fault.job.random.choice(["world", *fault.job.plan.groups()])
    require(group != "pipeline")
    fault.job.comm(group, fault.rank.number).is_cut = True


def comm_across_hosts(fault):
    comms = [fault.job.comm(group, fault.rank.number) for group in fault.job.plan.groups()]
    comms = [comm for comm in comms if comm.spans_hosts]
    require(comms and fault.step + 1 < fault.job.plan.steps)
    return fault.job.random.choice(comms)


def link_stall(fault):
    comm = comm_across_hosts(fault)
    fault.insert(lambda _: setattr(comm, "is_cut", True))


def network_error(fault):
    require(fault.job.plan.watchdog)
    comm = comm_across_hosts(fault)
    peer = next(member.host for member in comm.members if member.host is not fault.rank.host)
    result = fault.job.random.choice((SYSTEM_ERROR, REMOTE_ERROR))

    def cut(rank):
        fault.strike()
        comm.is_cut = True
        delay = rank.random.uniform(2, 30) * S
        rank.clock.after(delay, rank.see_error, comm, result, completion_error(peer))

    fault.insert(cut)


def stuck_in_call(fault):
    def never_return(*_):
        fault.strike()
        yield Flag()

    fault.job.nccl, fault.job.architecture = "2.28.9", "aarch64"
    place = fault.pick(lambda instruction: isinstance(instruction, Issue))
    fault.code.insert(place, Act(lambda rank: setattr(rank, "inside_call", never_return)))


def busy_elsewhere(fault):
    def never_return(_):
        fault.strike()
        yield Flag()

    fault.insert(never_return)


def stuck_kernel(fault):
    def never_end():
        fault.strike()
        return FOREVER

    place = fault.pick(lambda instruction: isinstance(instruction, Compute | Replay))
    fault.code.insert(place, Act(lambda rank: setattr(rank.gpu, "on_next_compute", never_end)))


def lose_gpu(rank):
    """The driver fails every later call, which the job notices at its next one."""
    rank.gpu.works, rank.job.has_losses = False, True
    if any(kernel.end is None and not kernel.run for kernel in rank.gpu.kernels):
        seen = rank.recorder.next_tick(rank.clock.now)
        rank.recorder.add("gpu_error", seen, device=rank.device, result=LAUNCH_FAILED)
    rank.wake.set()


def leave(status):
    def inject(fault):
        def act(rank):
            fault.strike()
            return rank.fail(status, cleans_up=rank.random.random() < 0.4)

        fault.insert(act)

    return inject


def crash_host(fault):
    def crash(rank):
        rank.host.is_down = True
        fault.culprits = tuple(rank.host.ranks)
        for other in rank.host.ranks:
            other.kill(SIGKILL)

    require(fault.job.plan.hosts > 1)
    fault.soon(crash)


def segfault(rank):
    rank.kill(SIGSEGV, sender=0, lingers=rank.random.choice((0, 0, 12 * S)))


FAULTS = {
    "extra-step": Kind(DISAGREEMENT, extra_step),
    "skipped-step": Kind(DISAGREEMENT, skip_step),
    "extra-operation": Kind(DISAGREEMENT, extra_operation),
    "skipped-operation": Kind(DISAGREEMENT, skip_operation),
    "wrong-graph": Kind(DISAGREEMENT, wrong_graph),
    "wrong-operation": Kind(DISAGREEMENT, wrong(SYNCHRONISING, other_function), combines=True),
    "wrong-count": Kind(
        DISAGREEMENT, wrong(SYNCHRONISING, lambda op, _: {"count": op.count * 2}), combines=True
    ),
    "near-count": Kind(
        DISAGREEMENT, wrong(calls("AllReduce", least=4096), lambda op, _: {"count": op.count - 2})
    ),
    "wrong-type": Kind(DISAGREEMENT, wrong(calls("AllReduce", "ReduceScatter"), other_type)),
    "wrong-reduction": Kind(
        DISAGREEMENT, wrong(calls("AllReduce"), lambda *_: {"reduction": MAX}), combines=True
    ),
    "wrong-root": Kind(DISAGREEMENT, wrong(calls("Broadcast"), lambda *_: {"peer": 1})),
    "swapped-order": Kind(DISAGREEMENT, swap_order),
    "receive-first": Kind(NOBODY, receive_first),
    "blocking-free": Kind(ABSENCE, free_behind_other_thread),
    "creation-out-of-memory": Kind(DEATH, creation_out_of_memory),
    "never-joined": Kind(ABSENCE, never_join),
    "destroy-under-graph": Kind(NOBODY, destroy_under_graph),
    "small-shm": Kind(NOBODY, small_shm),
    "dead-path": Kind(NOBODY, dead_path),
    "link-stall": Kind(NOBODY, link_stall),
    "network-error": Kind(DEATH, network_error),
    "stuck-in-call": Kind(ABSENCE, stuck_in_call, combines=True),
    "busy-elsewhere": Kind(ABSENCE, busy_elsewhere, combines=True),
    "stuck-kernel": Kind(ABSENCE, stuck_kernel, combines=True),
    "stopped": Kind(DEATH, lambda fault: fault.soon(lambda rank: rank.stop()), combines=True),
    "gpu-lost": Kind(DEATH, lambda fault: fault.soon(lose_gpu)),
    "killed": Kind(DEATH, lambda f: f.soon(lambda rank: rank.kill(SIGKILL)), combines=True),
    "segfault": Kind(DEATH, lambda fault: fault.soon(segfault), combines=True),
    "exception": Kind(DEATH, leave(1)),
    "early-exit": Kind(DEATH, leave(0)),
    "host-crash": Kind(DEATH, crash_host),
}
