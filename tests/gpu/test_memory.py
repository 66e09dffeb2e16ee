import json

from launch import torchrun


def test_memory_is_bounded_and_flat_over_30_million_kernels(lab, share_gpu):
    def samples(run, env):
        done = run(*torchrun(2, "marathon.py"), env=env, timeout=200)
        assert done.returncode == 0, done.stderr
        return json.loads((lab.folder / "memory.json").read_text())

    share_gpu()
    untraced = samples(lab.run, {"ROUNDS": 5})[-1]
    traced = samples(lab.trace, {})
    early, late = traced[30], traced[-1]
    print(f"MiB untraced {untraced}, after 3 million {early}, after 30 million {late}")
    assert (late["gpu"] - untraced["gpu"]) / 2 <= 64  # both ranks' share
    assert late["gpu"] - early["gpu"] <= 2
    assert late["host"] - early["host"] <= 4
    for rank in lab.report()["ranks"]:
        # CUPTI went on delivering to the end, and the marks missed no replay.
        assert rank["kernels"] == {
            "launched": 30301,
            "timed_by_cupti": 301,
            "timed_by_marks": 30000,
        }
