"""Python lines and stacks in a PyTorch hang."""

import signal
import time

from harness import LAGGARD, findings, wait_until
from launch import JOBS, torchrun
from stacks import evidence, line_of, sites

SCRIPT = JOBS / "two_lines.py"


def test_hang_between_two_identical_collectives(lab):
    job = lab.start_traced(*torchrun(2, SCRIPT.name))
    try:
        wait_until(lambda: (lab.folder / "asleep").exists() or job.poll() is not None, 120)
        time.sleep(4)
        report, while_hung = lab.report(), evidence(lab)
    finally:
        job.terminate()
        print(lab.finish(job).stderr[-2000:])
    print(lab.text_report(), lab.run(LAGGARD, "stacks", lab.traces).stdout)

    assert findings(report) == [("never-issued", [1])], report
    assert line_of(SCRIPT, "second") in while_hung and line_of(SCRIPT, "sleeps") in while_hung
    assert "ProcessGroupNCCL" not in while_hung and "site-packages" not in while_hung

    calls = sites(lab)
    first, second = (
        [call for call in calls if line_of(SCRIPT, name) in call.words]
        for name in ("first", "second")
    )
    assert (len(first), len(second)) == (40, 39)
    assert {call.exact for call in first + second} == {"1"}
    assert len({call.identity for call in first}) == len({call.identity for call in second}) == 1
    assert first[0].identity != second[0].identity
    assert [record["number"] for record in lab.events("signal")] == [signal.SIGTERM] * 2
