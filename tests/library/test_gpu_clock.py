"""Which clock times the kernels, and how Laggard makes way for another profiler."""

import pytest
from harness import JOB, PROGRAMS, blamed, noted

HABITS = PROGRAMS / "habits"
JOB_HAS_CUPTI = {"LD_PRELOAD": "libcupti.so.13"}


def timed(report):
    kernels = report["ranks"][0]["kernels"]
    return kernels["timed_by_cupti"], kernels["timed_by_marks"]


@pytest.mark.parametrize(
    ("env", "expected", "note"),
    [
        (JOB_HAS_CUPTI, (10, 0), None),
        ({}, (0, 10), "no CUPTI"),
        ({"LAGGARD_GPU": "CUPTI"}, (10, 0), None),
        (JOB_HAS_CUPTI | {"LAGGARD_GPU": "marks"}, (0, 10), None),
        (JOB_HAS_CUPTI | {"LAGGARD_GPU": "off"}, (0, 0), "LAGGARD_GPU=off"),
        (JOB_HAS_CUPTI | {"STANDIN_CUPTI_OWNED": "1"}, (0, 10), "another tool"),
        (JOB_HAS_CUPTI | {"CUDA_INJECTION64_PATH": "tool.so"}, (0, 10), "another tool"),
        ({"CUDA_DEVICE_MAX_CONNECTIONS": "1"}, (0, 0), "overlap"),
        ({"CUDA_DEVICE_MAX_CONNECTIONS": "1", "LAGGARD_GPU": "marks"}, (0, 10), None),
    ],
)
def test_choice_of_clock(lab, env, expected, note):
    lab.trace(HABITS, "start", "launch=10", "sync", env=env)
    report = lab.report()
    assert timed(report) == expected
    assert noted(report, note) if note else report["notes"] == []


@pytest.mark.parametrize("mode", ["cupti", "marks"])
def test_times_belong_to_the_right_launch(lab, mode):
    arguments = ["--ranks", 2, "--fault", "pause", "--fault-rank", 1, "--delay-us", 10000]
    lab.trace(JOB, *arguments, env={"LAGGARD_GPU": mode})
    events = lab.events()
    longest = max((e for e in events if e["type"] == "kernel"), key=lambda e: e["end"] - e["start"])
    own = [e for e in events if e["process"] == longest["process"]]
    launch = next(e for e in own if e["type"] == "launch" and e["id"] == longest["launch"])
    call = next(e for e in own if e["type"] == "call" and e["id"] == launch["batch"])
    assert call["number"] == 11 and call["time"] < longest["start"]


@pytest.mark.parametrize(
    ("first", "expected"),
    [([], (3, 18)), (["profile", "profiled"], (0, 21))],
    ids=["during", "before"],
)
@pytest.mark.sanitized
def test_profiler_sees_the_same_and_timing_goes_on(lab, first, expected):
    work = ["launch=3", "replay=2", "sync"]
    profile = [] if first else ["profile"]
    steps = [
        *first,
        "start",
        "capture=2",
        *work,
        *profile,
        *work,
        "profiled" if profile else "sync",
        *work,
    ]
    untraced = lab.run(HABITS, *steps, env=JOB_HAS_CUPTI)
    traced = lab.trace(HABITS, *steps, env=JOB_HAS_CUPTI)
    assert (traced.returncode, traced.stderr, traced.stdout) == (0, "", untraced.stdout)
    assert traced.stdout.count("profiler saw ncclDevKernel") == (7 if profile else 0)
    assert timed(lab.report()) == expected


@pytest.mark.sanitized
def test_polling_does_not_break_a_capture(lab):
    done = lab.trace(HABITS, "start", "launch=500", "capture=3", "replay=4", "sync")
    assert done.returncode == 0, done.stderr
    assert lab.report()["ranks"][0]["operations"] == 2 * (500 + 3 * 4)


@pytest.mark.sanitized
def test_timing_goes_on_after_a_device_reset(lab):
    work = ["start", "launch=5", "capture=1", "replay=1", "sync", "destroy"]
    assert lab.trace(HABITS, *work, "reset", *work).returncode == 0
    assert timed(lab.report()) == (0, 12)


@pytest.mark.parametrize(("fault", "expected"), [("none", []), ("slow-host", [("late-host", [2])])])
def test_host_times_stand_in_where_no_kernel_is_seen(lab, fault, expected):
    lab.trace(JOB, "--steps", 80, "--fault", fault, env={"STANDIN_NO_DRIVER": 1})
    report = lab.report()
    assert blamed(report) == expected and noted(report, "no NCCL kernel was seen")
