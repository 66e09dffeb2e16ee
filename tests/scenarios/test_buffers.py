"""Buffer lifetimes: each verdict is checked against the data that really arrived."""

import pytest
from buffer_jobs import (
    REGISTER,
    command,
    each_nccl,
    nccl_version,
    newest_nccl,
    verdicts,
    wrong_steps,
)
from harness import ON_GPU, noted


def run(lab, scenario, env, may_hang=False):
    done = lab.trace(*command(scenario, may_hang), env=env)
    assert may_hang or done.returncode == 0, done.stderr
    return wrong_steps(done.stdout), lab.report()


@each_nccl
@pytest.mark.parametrize("scenario", ["control", "reclaimed"])
def test_sound_registration_raises_nothing(lab, nccl, scenario):
    wrong, report = run(lab, scenario, nccl | REGISTER)
    assert (wrong, verdicts(report)) == ([], []), report
    assert lab.events("share") and not noted(report, "prevented")


@each_nccl
@pytest.mark.sanitized
def test_stale_registration_is_nccls_fault(lab, nccl):
    wrong, report = run(lab, "stale", nccl | REGISTER)
    assert wrong == ["second"]
    assert verdicts(report) == [("stale-registration", "nccl", [])], report
    assert report["verdict"] == "hazard" and noted(report, "memory pool are invisible")
    receives = {call["receive"] for call in lab.events("captured_call")}
    buffers = report["findings"][0]["buffers"]
    assert sorted(buffer["rank"] for buffer in buffers) == [0, 1]
    for buffer in buffers:
        assert buffer["address"] in receives
        assert (buffer["operation"]["name"], buffer["operation"]["graph"]) == ("receive", 2)
    evidence = "\n".join(report["findings"][0]["evidence"])
    assert "(graph 1, replay 1" in evidence and "unmapped from" in evidence


@each_nccl
def test_remap_under_a_live_graph(lab, nccl):
    wrong, report = run(lab, "live-remap", nccl | REGISTER)
    assert wrong == ["second"]
    assert verdicts(report) == [("remapped-under-graph", "undetermined", [0, 1])], report
    assert "(graph 1, replay 2" in report["findings"][0]["evidence"][0]


@each_nccl
def test_span_is_a_hazard_only_where_nccl_mishandles_it(lab, nccl):
    wrong, report = run(lab, "span", nccl | REGISTER)
    if nccl_version(report) < (2, 32, 3):
        assert (wrong, verdicts(report)) == (["third"], [("split-registration", "nccl", [])])
        assert {b["operation"]["graph"] for b in report["findings"][0]["buffers"]} == {3}
    else:
        assert (wrong, verdicts(report)) == ([], []), report


@pytest.mark.skipif(ON_GPU, reason="ranks on one GPU have no P2P before NCCL 2.30.3")
def test_old_nccl_opens_only_a_buffers_first_segment(lab):
    wrong, report = run(lab, "span", {"STANDIN_NCCL_VERSION": 22809} | REGISTER)
    assert "first" in wrong and verdicts(report) == [("split-registration", "nccl", [])], report
    assert {b["operation"]["graph"] for b in report["findings"][0]["buffers"]} == {1}


@each_nccl
def test_mixed_memory_explains_the_hang(lab, nccl):
    _, report = run(lab, "mixed", nccl | REGISTER, may_hang=True)
    assert verdicts(report)[0] == ("mixed-memory", "nccl", []), report
    assert report["verdict"] == "failed" and "mixed-memory" in report["findings"][1]["action"]
    assert not any(finding["culprits"] for finding in report["findings"]), report


@each_nccl
@pytest.mark.parametrize(
    ("scenario", "prevented"),
    [
        ("control", None),
        ("stale", "stale-registration"),
        ("live-remap", "remapped-under-graph"),
        ("span", "split-registration"),
        ("mixed", "mixed-memory"),
    ],
)
def test_default_prevents_it_and_says_so(lab, nccl, scenario, prevented):
    wrong, report = run(lab, scenario, nccl)
    assert (wrong, verdicts(report)) == ([], []), report
    if scenario == "span" and nccl_version(report) >= (2, 32, 3):
        prevented = None
    notes = [note for note in report["notes"] if "prevented" in note]
    assert len(notes) == bool(prevented), report
    assert all(prevented in note and "Laggard's default" in note for note in notes)


@newest_nccl
@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        ("freed-under-graph", "freed-under-graph"),
        ("freed-while-registered", "freed-while-registered"),
        ("double-deregistration", "double-deregistration"),
        ("leak", "registration-leak"),
        ("partial", "partial-registration"),
        ("overrun", "buffer-overrun"),
        ("overlap", "buffer-overlap"),
    ],
)
def test_application_bug_is_a_finding_under_the_default(lab, nccl, scenario, cause):
    _, report = run(lab, scenario, nccl)
    assert verdicts(report) == [(cause, "application", [1])], report


@newest_nccl
def test_per_thread_stream_of_a_nonblocking_communicator(lab, nccl):
    _, report = run(lab, "thread-stream", nccl)
    assert verdicts(report) == [("per-thread-stream", "undetermined", [0, 1])], report


@newest_nccl
@pytest.mark.parametrize(
    "scenario", ["tidy", "freed-after-graph", "leftover", "thread-stream-blocking", "own-stream"]
)
@pytest.mark.sanitized
def test_healthy_twin(lab, nccl, scenario):
    _, report = run(lab, scenario, nccl)
    assert verdicts(report) == [], report
    assert noted(report, "leaked 1 registration") == (scenario == "leftover")
