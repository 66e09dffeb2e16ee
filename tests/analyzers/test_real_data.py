"""Verdicts on the timelines of two production jobs, whose faults their authors published."""

import pytest
from harness import BUILD, SOURCE

TIMELINES = SOURCE.parent / "shared/data/op-timeline"
pytestmark = pytest.mark.skipif(not TIMELINES.is_dir(), reason=f"{TIMELINES} is absent")


def report_on(lab, name):
    timeline = TIMELINES / f"trace-{name}.csv.gz"
    done = lab.run(BUILD / "tests/tools/timeline-to-trace", timeline, lab.traces)
    assert done.returncode == 0, done.stderr
    return lab.report()


def blamed(report):
    return {rank for finding in report["findings"] for rank in finding["culprits"]}


def test_a_slowed_rank_is_blamed_and_not_those_that_it_delays(lab):
    report = report_on(lab, "AR")
    assert [rank["rank"] for rank in report["ranks"]] == list(range(0, 64, 4))
    assert report["verdict"] == "slow"
    assert report["findings"][0]["culprits"] == [0]
    assert blamed(report) == {0}
    assert report["slowdown"] == pytest.approx(1.97, rel=0.05)


def test_a_heavy_last_stage_is_an_imbalance_with_no_culprit(lab):
    report = report_on(lab, "ST")
    assert report["verdict"] == "slow"
    finding = report["findings"][0]
    assert (finding["kind"], finding["cause"]) == ("imbalance", "heavy-stage")
    assert "last" in finding["summary"]
    assert blamed(report) == set()
    assert report["slowdown"] == pytest.approx(1.18, rel=0.05)
