"""Whatever the disk does, the job goes on and losses are counted."""

import os
import shutil
import stat

import pytest
from harness import LAGGARD, PROGRAMS, findings, noted, operations, wait_until

HABITS = PROGRAMS / "habits"
BUSY = ["start", "call-until=done"]


def finish(lab, job):
    (lab.folder / "done").touch()
    done = lab.finish(job)
    assert done.returncode == 0, done.stderr
    return done, int(done.stdout.split()[-1])


def in_private_mount(lab, options, script):
    """Runs a shell script with a tmpfs of its own on ./mount."""
    (lab.folder / "mount").mkdir()
    mounted = f"mount -t tmpfs -o {options} none mount || exit 77; {script}"
    namespace = ["unshare", "--user", "--map-root-user", "--mount"]
    if lab.run(*namespace, "true").returncode != 0:
        pytest.skip("the kernel refuses a mount namespace")
    done = lab.run(*namespace, "sh", "-c", mounted)
    if done.returncode == 77:
        pytest.skip("the kernel refuses a private tmpfs")
    return done


@pytest.mark.parametrize(
    ("options", "keep_free", "cause"),
    [
        ("ro", 0, "Read-only"),
        ("size=4k", 0, "too little space"),
        ("size=200m", 256, "too little space"),
    ],
)
def test_read_only_or_full(lab, options, keep_free, cause):
    lab.env["LAGGARD_KEEP_FREE_MIB"] = str(keep_free)
    job = f"{LAGGARD} run -o mount -- {HABITS} start call=20000 sleep=600 call=5"
    done = in_private_mount(lab, options, f"{job} && ls mount | wc -l")
    assert done.returncode == 0 and done.stderr.count("cannot write") == 1 and cause in done.stderr
    assert keep_free == 0 or done.stdout.strip() == "0"
    # What the disk refused is still in the spool.
    assert operations(lab.report(lab.folder / "mount")) == {0: 20005}


def test_spool_too_small_for_the_rings_raises_no_sigbus(lab):
    job = f"LAGGARD_SPOOL=mount {LAGGARD} run -o traces -- {HABITS} start call=100000"
    done = in_private_mount(lab, "size=1m", job)
    assert done.returncode == 0 and "no usable spool" in done.stderr
    report = lab.report()
    assert operations(report) == {0: 100000} and noted(report, "no spool")


@pytest.mark.sanitized
def test_deleted_directory_is_made_again(lab):
    job = lab.start_traced(HABITS, *BUSY)
    wait_until(lab.segments)
    shutil.rmtree(lab.traces)
    wait_until(lab.segments)
    _, calls = finish(lab, job)
    report = lab.report()
    assert operations(report) == {0: calls} and report["ranks"][0]["dropped"] > 0


def stalled(lab):
    (lab.folder / "stall").touch()
    preload = f"{lab.preloaded()['LD_PRELOAD']}:{PROGRAMS}/stalled-disk.so"
    return lab.preloaded(LD_PRELOAD=preload, STALL_WHILE=lab.folder / "stall")


def test_stalled_directory_holds_up_neither_calls_nor_exit(lab):
    assert lab.run(HABITS, "start", "call=1000", "sleep=400", env=stalled(lab)).returncode == 0
    report = lab.report()
    assert operations(report) == {0: 1000} and report["ranks"][0]["state"] == "exited"


def test_long_stall_loses_records_and_counts_them(lab):
    job = lab.start(HABITS, "start", "paced=3000000", "getenv=A", *BUSY[1:], env=stalled(lab))
    job.stdout.readline()
    (lab.folder / "stall").unlink()
    wait_until(lambda: len(lab.segments()) > 1)
    done, calls = finish(lab, job)
    report = lab.report()
    assert "not keeping up" in done.stderr and noted(report, "records were lost")
    assert operations(report) == {0: 3000000 + calls} and report["ranks"][0]["dropped"] > 0
    assert findings(report) == []


def test_rotation_keeps_the_limit_and_every_definition(lab):
    steps = ["start", "capture=2", "replay=1", "paced=2000000", "sleep=300", "replay=3", "sync"]
    assert lab.trace(HABITS, *steps, env={"LAGGARD_DISK_MIB": 1}).returncode == 0
    assert sum(path.stat().st_size for path in lab.segments()) <= 1 << 20
    report = lab.report()
    assert noted(report, "rotation") and report["verdict"] == "healthy"
    assert operations(report) == {0: 2000000 + 4 * 4}
    assert report["ranks"][0]["gpu"] and report["job"]["versions"]["nccl"]


def test_files_are_private(lab):
    lab.run(HABITS, "start", "sleep=300", "kill", env=lab.preloaded(), umask=0)
    spooled = [*lab.spool_files(), lab.spool_files()[0].parent]
    modes = [stat.S_IMODE(path.stat().st_mode) for path in spooled]
    lab.run(LAGGARD, "collect", lab.traces, umask=0)
    modes += [stat.S_IMODE(path.stat().st_mode) for path in (lab.traces, *lab.segments())]
    assert modes == [0o600, 0o700, 0o700, 0o600, 0o600]


@pytest.mark.parametrize(("mode", "followed"), [(0o1777, False), (0o700, True)])
def test_link_is_followed_only_where_others_cannot_plant_one(lab, mode, followed):
    folder, target = lab.folder / "folder", lab.folder / "target"
    folder.mkdir()
    folder.chmod(mode)
    target.mkdir()
    (folder / "link").symlink_to(target)
    done = lab.run(LAGGARD, "run", "-o", folder / "link/traces", "--", HABITS, "start")
    assert done.returncode == 0 and any(target.iterdir()) == followed
    assert ("symbolic link" in done.stderr) != followed


def test_planted_spool_folder_is_not_used(lab):
    lab.spool.chmod(0o1777)
    (lab.spool / f"laggard-{os.geteuid()}").symlink_to(lab.folder)
    assert "no usable spool" in lab.trace(HABITS, "start", "kill").stderr


@pytest.mark.parametrize("plant", [os.symlink, os.link])
def test_segment_replaced_by_a_link_is_not_written_through(lab, plant):
    precious = lab.folder / "precious"
    precious.touch()
    job = lab.start_traced(HABITS, *BUSY)
    segment = wait_until(lab.segments)[0]
    plant(precious, lab.folder / "planted")
    (lab.folder / "planted").rename(segment)
    wait_until(lambda: len(lab.segments()) > 1)
    finish(lab, job)
    assert precious.read_bytes() == b""
