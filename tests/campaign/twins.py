"""Healthy jobs, most of which resemble a fault."""

from campaign.engine import Flag, S
from campaign.injection import HEALTHY, Kind, require
from campaign.programs import Act, Pause, Sync


def wait_for(time_or_flag):
    return Act(lambda _: iter([time_or_flag]))


def patience(job):
    return job.random.uniform(0.1, 0.7) * (job.plan.watchdog or 600 * S)


def long_compile(fault):
    fault.code.insert(fault.pick(), Pause(patience(fault.job)))


def checkpoints(fault):
    duration = patience(fault.job) / 10
    for code in fault.job.programs[0].steps[4::8]:
        code += [Sync(), Pause(duration)]


def idle_server(fault):
    """Requests come in bursts, and at last stop coming."""
    job = fault.job
    require(job.plan.serves)
    for replica in range(job.plan.data):
        gaps = [job.random.choice((0, 0, 0, 5, 200)) * S for _ in range(job.plan.steps)]
        for program in job.programs[replica * job.plan.tensor :][: job.plan.tensor]:
            for gap, code in zip(gaps, program.steps, strict=True):
                code.insert(0, wait_for(gap))
            program.closing.insert(0, wait_for(Flag()))


def parked_server(fault):
    """Only the leaders wait for requests: the others wait for them, in a broadcast."""
    job = fault.job
    require(job.plan.serves and not job.plan.watchdog)
    gaps = [job.random.choice((0, 0, 5, 200)) * S for _ in range(job.plan.steps)]
    gaps[1] = job.left_for * job.random.uniform(1, 2)
    for number, program in enumerate(job.programs):
        leads = number % job.plan.tensor == 0
        for gap, code in zip(gaps, program.steps, strict=True):
            code.insert(0, wait_for(gap * leads))
        program.closing[:] = [wait_for(Flag())] if leads else program.steps[-1]


def cancel(fault):
    delay = fault.job.random.uniform(0, 0.8) * fault.job.plan.step_time
    fault.insert(lambda rank: rank.clock.after(delay, rank.job.cancel))


TWINS = {
    "healthy": Kind(HEALTHY, lambda _: None, 3),
    "long-compile": Kind(HEALTHY, long_compile, 2),
    "checkpoints": Kind(HEALTHY, checkpoints),
    "idle-server": Kind(HEALTHY, idle_server),
    "parked-server": Kind(HEALTHY, parked_server),
    "cancelled": Kind(HEALTHY, cancel, 3),
}
