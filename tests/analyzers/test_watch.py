"""`laggard watch` on traces that grow, as a host with no spool sees them."""

import fcntl
import json
import os
import pty
import random
import struct
import termios
import time

import pytest
from harness import EXIT_CODES, FIXTURES, LAGGARD, findings, noted, wait_until
from synthetic import Job
from watching import Playback, Watch, frames_of

QUICK = ("--interval", "0.02")


def playback(lab, job, **options):
    return Playback(job.write(lab.folder / f"whole-{job.key}"), lab.traces, **options)


def heartbeats(job, start, end):
    """Enough records that frames are cut, as the library cuts them by time."""
    for rank in job.ranks:
        for beat in range(600):
            job.add(rank, "cursor", start + (end - start) * beat / 600)


def pausing_job(**options):
    """Rank 2 keeps the others waiting for 20 s, and then all finish."""
    job = Job(4, **options)
    now = job.steps(60)
    heartbeats(job, now, now + 20)
    for rank in (0, 1, 3):
        job.add(rank, "running", now + 0.001, launch=(1 << 40) + job.ids[rank] + 1)
    end = job.all_reduce(job.world, lambda rank: now + 20 * (rank == 2), lambda rank: now)
    heartbeats(job, end, end + 1)
    return job.end(end + 2), now


def mismatched_job(**options):
    job = Job(4, **options)
    now = job.steps(60)
    for rank in job.ranks:
        job.op(rank, job.world, "all-reduce", now, now, now + 0.001, count=256 + (rank == 1))
    heartbeats(job, now, now + 1)
    return job.end(now + 2), now


@pytest.mark.parametrize("fixture", sorted(path.name for path in (FIXTURES / "v1").iterdir()))
def test_a_trace_that_grows_in_random_pieces_ends_in_its_report(lab, fixture):
    noise = random.Random(fixture)
    lab.traces.mkdir()
    left = {path.name: path.read_bytes() for path in sorted((FIXTURES / "v1" / fixture).iterdir())}
    # Every rank appears before any ends, and a salvaged tail comes after what it follows.
    for name in [name for name in left if "salvaged" not in name]:
        first, _ = next(frames_of(FIXTURES / "v1" / fixture / name))
        (lab.traces / name).write_bytes(first)
        left[name] = left[name][len(first) :]
    watch = Watch(lab, "--interval", "0.002", "--linger", "0")
    watch.expect("job")
    while left:
        ready = [n for n in left if n.replace("salvaged", "000000") not in left.keys() - {n}]
        name = noise.choice(sorted(ready, key=lambda n: -len(left[n]))[:2])
        size = noise.randrange(1, 2000)
        with open(lab.traces / name, "ab") as file:
            file.write(left[name][:size])
        left[name] = left[name][size:]
        left = {name: rest for name, rest in left.items() if rest}
        time.sleep(0.003)
    report = watch.finish()
    assert report == lab.report()
    assert watch.process.returncode == EXIT_CODES[report["verdict"]]


@pytest.mark.sanitized
def test_a_stall_is_told_once_and_clears_when_the_job_recovers(lab):
    job, stall = pausing_job()
    trace = playback(lab, job, frames_per_file=2)
    watch = Watch(lab, *QUICK, "--on-finding", "cat >> told")
    trace.play(job.nanos(stall + 15))
    assert watch.expect("finding", confidence="possible")["culprits"] == [2]
    for path in lab.traces.glob("*.000000.lgt"):
        path.unlink()
    trace.play(job.nanos(stall + 20.9))
    assert watch.expect("cleared", culprits=[2])["reason"] == "recovered"
    trace.play()
    report = watch.finish()
    assert (watch.process.returncode, report["verdict"]) == (0, "healthy")
    assert not noted(report, ".lgt") and not noted(report, "lost")
    assert len(watch.all("finding")) == 1
    assert json.loads((lab.folder / "told").read_text())["culprits"] == [2]


@pytest.mark.sanitized
def test_a_rank_that_appears_late_is_taken_in(lab):
    job, now = mismatched_job()
    trace = playback(lab, job)
    watch = Watch(lab, *QUICK)
    first, late, *others = trace.frames
    trace.play(job.nanos(now + 0.9), [first, *others])
    watch.expect("job", ranks=3)
    trace.play(job.nanos(now + 0.9))
    watch.expect("job", ranks=4)
    assert watch.expect("finding")["culprits"] == [1]
    trace.play()
    assert watch.finish() == lab.report()


def test_a_mismatch_that_half_the_ranks_have_reached_is_not_told_yet(lab):
    job, now = mismatched_job()
    trace = playback(lab, job)
    trace.play(job.nanos(now - 0.001))
    trace.play(job.nanos(now + 0.9), list(trace.frames)[:2])
    watch = Watch(lab, "--interval", "1")
    watch.expect("job")
    trace.play()
    watch.finish()
    assert [event["culprits"] for event in watch.all("finding")] == [[1]]


def test_a_new_communicator_costs_no_second_reading(lab):
    """The early files are gone by then, so reading them again would lose the first mismatch."""
    job, now = mismatched_job()
    job.events = {rank: events[:-1] for rank, events in job.events.items()}
    later = job.comm(job.ranks)
    for rank in job.ranks:
        job.events[rank][-1]["time"] = job.nanos(now + 2)
        job.op(rank, later, "all-reduce", now + 3, now + 3, now + 3.001)
    heartbeats(job, now + 3, now + 4)
    trace = playback(lab, job.end(now + 5), frames_per_file=1)
    watch = Watch(lab, *QUICK)
    trace.play(job.nanos(now + 0.9))
    watch.expect("finding", culprits=[1])
    time.sleep(0.2)
    for path in lab.traces.glob("*.00000[01].lgt"):
        path.unlink()
    trace.play(job.nanos(now + 3.9))
    watch.expect("job", communicators=2)
    trace.play()
    report = watch.finish()
    assert findings(report) == [("count-mismatch", [1])]
    assert [rank["operations"] for rank in report["ranks"]] == [62] * 4


@pytest.mark.sanitized
def test_a_restart_is_followed(lab):
    watch = Watch(lab, *QUICK, "--linger", "1")
    second = Job(4, key=2, start=100)
    again = playback(lab, second.end(second.steps(200)))
    playback(lab, mismatched_job()[0]).play()
    watch.expect("finding", culprits=[1])
    again.play(second.nanos(1.5))
    watch.expect("job", attempt=1, ranks=4)
    again.play()
    report = watch.finish()
    assert report == lab.report() and watch.process.returncode == 0
    assert len(report["other_jobs"]) == 1 and not watch.all("cleared")


def test_a_failed_job_under_torchrun_is_given_time_to_restart(lab):
    job, now = mismatched_job()
    for rank in job.ranks:
        job.add(rank, "fact", 0, kind=1, text="TORCHELASTIC_RESTART_COUNT=0")
        job.events[rank][-2]["status"] = 1
    trace = playback(lab, job)
    trace.play(job.nanos(now + 0.9))
    watch = Watch(lab, *QUICK)
    watch.expect("finding")
    trace.play()
    assert "Waiting 30 s" in watch.process.stderr.readline()
    second = Job(4, key=2, start=100)
    playback(lab, second.end(second.steps(9))).play()
    assert watch.finish()["verdict"] == "healthy"


def test_a_trace_that_falls_silent_is_inconclusive(lab):
    job = Job(2)
    job.steps(100)
    job.write(lab.traces)
    watch = Watch(lab, *QUICK, "--patience", "0.2")
    assert watch.finish() == lab.report() and watch.process.returncode == 3


def test_a_rank_that_was_given_up_can_come_back(lab):
    job = Job(2)
    trace = playback(lab, job.end(job.steps(1000)))
    watch = Watch(lab, *QUICK, "--patience", "0.1", "--linger", "1")
    trace.play(job.nanos(3))
    watch.expect("job")
    time.sleep(0.3)
    trace.play()
    assert watch.finish() == lab.report() and watch.process.returncode == 0


def test_the_hook_can_neither_block_the_watch_nor_be_injected_into(lab):
    host = "$(touch hit)`touch hit`';touch hit;'\"\n"
    mismatched_job(host=host)[0].write(lab.traces)
    os.mkfifo(lab.folder / "never")
    hook = "exec >/dev/null 2>&1; cat > told; cat never"
    watch = Watch(lab, "--on-finding", hook)
    watch.finish()
    (lab.folder / "never").write_text("")
    assert watch.process.returncode == 1 and not (lab.folder / "hit").exists()
    assert host in json.loads((lab.folder / "told").read_text())["summary"]


def test_what_the_hook_prints_stays_out_of_the_events(lab):
    mismatched_job()[0].write(lab.traces)
    watch = Watch(lab, "--on-finding", "echo paged; exit 7")
    watch.finish()
    assert "paged" in watch.errors and "exited with status 7" in watch.errors


def test_the_hook_waits_for_the_confidence_asked(lab):
    job = Job(4)
    job.end(job.steps(100, gpu=lambda rank, step: 0.02 if rank == 2 else 0.01)).write(lab.traces)
    for level in ("certain", "Likely"):
        lab.run(LAGGARD, "watch", "--confidence", level, "--on-finding", f"touch {level}", "traces")
    assert not (lab.folder / "certain").exists() and (lab.folder / "Likely").exists()


def test_plain_lines_end_with_the_report(lab):
    mismatched_job(host="\x1b[2J")[0].write(lab.traces)
    done = lab.run(LAGGARD, "watch", env={"LAGGARD_DIR": lab.traces})
    assert done.returncode == 1 and done.stdout.endswith(lab.text_report())
    assert done.stdout.count("Rank 1 (?[2J)") == 2 and "\x1b" not in done.stdout


@pytest.mark.sanitized
def test_a_terminal_is_redrawn_within_its_size(lab):
    job, now = mismatched_job()
    trace = playback(lab, job)
    trace.play(job.nanos(now + 0.9))
    screen, terminal = pty.openpty()
    fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", 12, 60, 0, 0))
    lab.start(LAGGARD, "watch", *QUICK, "traces", stdout=terminal, env={"TERM": "xterm"})
    shown = bytearray()
    wait_until(lambda: shown.extend(os.read(screen, 65536)) or shown.count(b"\x1b[H") > 2)
    lines = shown.decode().split("\x1b[H")[2].replace("\x1b[2K", "").split("\r\n")
    os.close(screen)
    os.close(terminal)
    assert len(lines) <= 12 and max(map(len, lines)) < 60
    assert "Watching traces" in lines[0] and lines[2].startswith("FAILED")


@pytest.mark.parametrize(
    "arguments",
    [["a", "b"], ["--format", "html"], ["--interval", "0"], ["--confidence", "x"], ["/dev/null"]],
)
def test_bad_usage(lab, arguments):
    done = lab.run(LAGGARD, "watch", *arguments)
    assert (done.returncode, done.stdout) == (2, "") and done.stderr
