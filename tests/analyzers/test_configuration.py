"""Settings, builds and drivers that differ between ranks, and known-bad versions."""

import pytest
from harness import findings, noted
from synthetic import VANISHED, Job

VERSION, SETTING, HOST = 0, 2, 3
GRAPH = "NCCL_GRAPH_REGISTER"


def configured(size=4, odd=None, ranks=(2,), host="node{}", **common):
    """`odd` holds the facts of `ranks` that are not as in `common`. None is unset."""
    job = Job(size, host=host)
    for rank in job.ranks:
        facts = {"nccl": "2.30.7", "architecture": "x86_64"} | common
        for name, value in (facts | (odd if odd and rank in ranks else {})).items():
            kind = SETTING if name.isupper() else HOST if name == "architecture" else VERSION
            if value is not None:
                job.add(rank, "fact", 0, kind=kind, text=f"{name}={value}")
    return job


def finished(lab, job):
    return lab.report(job.end(job.steps(3)).write(lab.traces))


def hung(lab, job, absent=None):
    now = job.steps(3)
    for rank in job.ranks:
        if rank != absent:
            job.op(rank, job.world, "all-reduce", now + 0.01, start=now + 0.02)
    return lab.report(job.end(now + 600, how=VANISHED).write(lab.traces))


@pytest.mark.parametrize(
    ("common", "odd", "host", "cause"),
    [
        ({GRAPH: 0}, {GRAPH: None}, "node{}", "setting-differs"),
        ({}, {"NCCL_ALGO": "Tree"}, "node{}", "setting-differs"),
        ({"NCCL_PROTO": "LL"}, {"NCCL_PROTO": "^LL"}, "node{}", "setting-differs"),
        ({"NCCL_P2P_DISABLE": 1}, {"NCCL_P2P_DISABLE": "true"}, "one", "setting-differs"),
        ({}, {"NCCL_IB_DISABLE": 1}, "node{}", "setting-differs"),
        ({}, {"nccl": "2.28.9"}, "node{}", "nccl-differs"),
        ({"cuda-driver": "13.0"}, {"cuda-driver": "12.4"}, "one", "driver-differs"),
    ],
)
@pytest.mark.sanitized
def test_odd_rank_is_named(lab, common, odd, host, cause):
    report = finished(lab, configured(odd=odd, host=host, **common))
    assert (report["verdict"], findings(report)) == ("hazard", [(cause, [2])])
    assert report["findings"][0]["kind"] == "config"


@pytest.mark.parametrize(
    ("common", "odd", "host"),
    [
        ({}, {GRAPH: 1, "NCCL_BUFFSIZE": "0x400000", "NCCL_MAX_NCHANNELS": -2}, "node{}"),
        ({}, {"NCCL_ALGO": "", "NCCL_NET": "IB", "NCCL_NVLS_ENABLE": 0}, "node{}"),
        ({"NCCL_ALGO": "Ring,Tree"}, {"NCCL_ALGO": "TREE,ring"}, "node{}"),
        ({"nccl": "2.17.1"}, {GRAPH: 0}, "node{}"),
        ({}, {"NCCL_HOSTID": "a", "NCCL_DEBUG_FILE": "b", "NCCL_IB_HCA": "c"}, "one"),
        ({}, {"NCCL_P2P_DISABLE": 1}, "node{}"),
        ({}, {"NCCL_P2P_DISABLE": 1, "NCCL_HOSTID": "apart"}, "one"),
        ({}, {"NCCL_IB_DISABLE": 1}, "one"),
        ({}, {"nccl": None}, "node{}"),
        *[
            ({"nccl": version, GRAPH: 1}, {}, "node{}")
            for version in ["2.28.3", "2.28.9", "2.30.7", "2.32.3"]
        ],
        ({"nccl": "2.29.3", "architecture": "aarch64"}, {}, "node{}"),
        ({"nccl": "2.28.7", "architecture": "aarch64"}, {}, "node{}"),
        ({"nccl": None, "rccl": "2.28.9", "NCCL_PROTO": "LL128"}, {}, "node{}"),
        ({"nccl": "2.18.1", "NCCL_PROTO": "Simple"}, {}, "node{}"),
    ],
)
def test_job_that_is_sound_stays_silent(lab, common, odd, host):
    report = finished(lab, configured(odd=odd, host=host, **common))
    assert report["verdict"] == "healthy" and not noted(report, "NCCL"), report


@pytest.mark.parametrize(("size", "odd", "named"), [(2, 1, 0), (3, 1, 1), (5, 2, 0), (8, 4, 0)])
def test_culprits_need_a_clear_majority(lab, size, odd, named):
    report = finished(lab, configured(size, {"NCCL_ALGO": "Tree"}, range(odd)))
    assert findings(report) == [("setting-differs", list(range(named)))]


@pytest.mark.parametrize("changed", [(), (0, 1, 2), (0, 1, 2, 3)])
def test_change_between_communicators_counts_for_the_later_one(lab, changed):
    job = configured()
    for rank in changed:
        job.add(rank, "setting_change", 0.01, late=1, text="NCCL_ALGO=Tree")
    for rank in job.ranks:
        job.add(rank, "comm", 0.02, id=2, key=2, rank=rank, size=4, ready=1)
    report = finished(lab, job)
    assert findings(report) == ([("setting-differs", [3])] if len(changed) == 3 else [])
    assert noted(report, "keep the earlier value") == bool(changed)


def test_ranks_that_share_no_communicator_may_differ(lab):
    job = configured(odd={"NCCL_ALGO": "Tree"}, ranks=(2, 3))
    for rank in job.ranks:
        job.events[rank] = [event for event in job.events[rank] if event["type"] != "comm"]
        job.add(rank, "fact", 0, kind=1, text="SLURM_JOB_ID=7")
    for members in ([0, 1], [2, 3]):
        job.all_reduce(job.comm(members), lambda rank: 0.1, lambda rank: 0.1)
    report = lab.report(job.end(1).write(lab.traces))
    assert (len(report["ranks"]), findings(report)) == (4, [])


def test_evidence_gives_each_values_source_and_warnings_are_notes(lab):
    job = configured(odd={"NCCL_ALGO": "Tree"})
    job.add(2, "setting_origin", 0, text="NCCL_ALGO\n/etc/nccl.conf:3\n")
    for rank in (1, 2):
        job.add(rank, "policy_warning", 0, text="a line is \x1b[2J misread")
    report = finished(lab, job)
    assert report["findings"][0]["evidence"][:2] == [
        "automatic on ranks 0-1, 3; on rank 0: unset, so NCCL's default",
        "TREE on rank 2 (node2): from /etc/nccl.conf:3",
    ]
    assert noted(report, "On ranks 1-2: a line") and "\x1b" not in lab.text_report()


@pytest.mark.parametrize(
    ("odd", "absent", "place"),
    [({"NCCL_PROTO": "LL"}, None, 0), ({"NCCL_PROTO": "LL"}, 1, -1), ({GRAPH: 0}, None, -1)],
)
def test_difference_leads_only_if_the_hang_can_follow_from_it(lab, odd, absent, place):
    report = hung(lab, configured(odd=odd), absent)
    assert report["verdict"] == "failed" and len(report["findings"]) == 2
    assert findings(report)[place] == ("setting-differs", [2])


@pytest.mark.parametrize(
    ("name", "cause"), [("nccl-build", "nccl-differs"), ("driver", "driver-differs")]
)
@pytest.mark.parametrize("run", [finished, hung])
def test_difference_that_nccl_allows_matters_only_in_a_hang(lab, name, cause, run):
    report = run(lab, configured(odd={name: "570"}, **{name: "580"}))
    assert noted(report, "570 on rank 2") == (run is finished)
    assert findings(report)[1:] == ([] if run is finished else [(cause, [])])


@pytest.mark.parametrize(
    "facts",
    [
        {"nccl": "2.28.9", "architecture": "aarch64"},
        {"nccl": "2.29.2", "architecture": "aarch64"},
        {"nccl": "2.18.1"},
        {"nccl": "2.26.2", "NCCL_COMM_SPLIT_SHARE_RESOURCES": 1},
    ],
)
def test_known_bad_version_blames_no_rank(lab, facts):
    report = finished(lab, configured(**facts))
    assert (report["verdict"], findings(report)) == ("hazard", [("known-bad", [])])
    assert "see https://github.com/NVIDIA/nccl/" in report["findings"][0]["evidence"][1]


def test_risky_setting_is_a_note(lab):
    report = finished(lab, configured(NCCL_LEGACY_CUDA_REGISTER=1))
    assert report["verdict"] == "healthy" and noted(report, "memory from cudaMalloc")


@pytest.mark.parametrize("absent", [None, 1])
def test_known_hang_is_mentioned_only_if_nothing_else_explains_one(lab, absent):
    report = hung(lab, configured(nccl="2.28.3"), absent)
    assert len(report["findings"]) == 1 and noted(report, "large scale") == (absent is None)


@pytest.mark.parametrize("architecture", ["aarch64", "x86_64"])
def test_rank_stuck_in_a_call_with_a_known_bug(lab, architecture):
    job = configured(nccl="2.28.9", architecture=architecture)
    now = job.steps(3)
    for rank in job.ranks:
        job.op(rank, job.world, "all-reduce", now + 0.01, start=now + 0.02)
    del job.events[2][-3:]  # its return, launch and kernel
    report = lab.report(job.end(now + 600, how=VANISHED).write(lab.traces))
    assert findings(report) == [("stuck-in-call", [2])]
    (finding,) = report["findings"]
    is_known = architecture == "aarch64"
    assert ("2.29.3" in finding["action"] and "Do not drain" in finding["action"]) == is_known
    assert any("commit/25368a7f" in line for line in finding["evidence"]) == is_known


def test_versions_explain_a_creation_that_fails(lab):
    job = configured(odd={"nccl": "2.28.9"})
    for rank in job.ranks:
        job.events[rank] = [
            e | {"ready": 0} if e["type"] == "comm" else e for e in job.events[rank]
        ]
        job.add(rank, "function", 0, id=14, operation=14, text="ncclCommInitRank")
        job.add(rank, "call", 0.1, id=1 << 40 | 1, function=14, number=job.world)
        job.add(rank, "result", 0.2, id=1 << 40 | 1, result=5)
    report = lab.report(job.end(1, status=1).write(lab.traces))
    assert (report["verdict"], findings(report)[0]) == ("failed", ("nccl-differs", [2]))


@pytest.mark.sanitized
def test_settings_survive_being_repeated(lab):
    job = configured()
    for _ in range(2):
        job.add(0, "fact", 0, kind=SETTING, text="NCCL_IB_SL=1")
        job.add(0, "setting_change", 0.05, late=1, text="NCCL_IB_SL")
        job.add(0, "setting_origin", 0, text="NCCL_IB_SL")
    report = finished(lab, job)
    assert report["job"]["settings"] == {"NCCL_IB_SL": "1"} and noted(report, "unset NCCL_IB_SL")
