"""NCCL_GRAPH_REGISTER=0 is set unless the user chose a value somewhere that NCCL would read."""

import pytest
from harness import PROGRAMS

NAME = "NCCL_GRAPH_REGISTER"
SHOW = f"getenv={NAME}"
READS_HOME = {"STANDIN_NCCL_VERSION": 23007}


def values(lab, *steps, **env):
    done = lab.trace(PROGRAMS / "habits", *steps, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def recorded(lab):
    return {fact["text"]: fact["source"] for fact in lab.events("fact") if fact["kind"] == 2}


def test_default_is_there_before_main_and_is_recorded(lab):
    assert values(lab, SHOW, "start", SHOW) == ["0", "0"]
    assert recorded(lab) == {f"{NAME}=0": 2}


@pytest.mark.parametrize("choice", ["1", "0", ""])
def test_environment_wins(lab, choice):
    assert values(lab, SHOW, "start", SHOW, **{NAME: choice}) == [choice, choice]
    assert recorded(lab) == {f"{NAME}={choice}": 0}


@pytest.mark.parametrize(
    "text",
    [f"{NAME}=1\n", f"{NAME}=1", f"# note\r\n\r\nNCCL_DEBUG=WARN\r\n{NAME}=1\r\n{NAME}=0\r\n"],
)
@pytest.mark.parametrize("file", ["named.conf", ".nccl.conf"])
@pytest.mark.sanitized
def test_file_wins(lab, file, text):
    (lab.folder / file).write_text(text, newline="")
    named = {"NCCL_CONF_FILE": file} if file == "named.conf" else {}
    assert values(lab, SHOW, "start", SHOW, **named, **READS_HOME) == ["unset", "1"]
    assert recorded(lab)[f"{NAME}=1"] == 1


@pytest.mark.parametrize("text", [f"#{NAME}=1", f"{NAME} = 1", f"export {NAME}=1", f"{NAME}X=1"])
def test_line_that_nccl_would_not_apply_is_no_choice(lab, text):
    (lab.folder / "named.conf").write_text(text)
    assert values(lab, "start", SHOW, NCCL_CONF_FILE="named.conf") == ["0"]


def test_home_file_is_not_read_beside_a_named_one(lab):
    (lab.folder / ".nccl.conf").write_text(f"{NAME}=1")
    assert values(lab, "start", SHOW, NCCL_CONF_FILE="/dev/null", **READS_HOME) == ["0"]


def test_default_comes_late_if_this_version_ignores_the_file(lab):
    (lab.folder / "named.conf").write_text(f"{NAME}=1")
    env = {"NCCL_CONF_FILE": "named.conf", "STANDIN_NCCL_VERSION": 22105}
    assert values(lab, SHOW, "start", SHOW, **env) == ["unset", "0"]


@pytest.mark.parametrize("between", [[], ["errno"], [f"exec={PROGRAMS}/habits"]])
@pytest.mark.sanitized
def test_default_is_withdrawn_when_the_job_names_a_file(lab, between):
    (lab.folder / "late.conf").write_text(f"{NAME}=1")
    steps = [SHOW, *between, "setenv=NCCL_CONF_FILE=late.conf", "start", SHOW]
    assert values(lab, *steps) == ["0", "1"]


def test_value_that_the_job_sets_itself_stays(lab):
    (lab.folder / "late.conf").write_text(f"{NAME}=1")
    assert values(lab, f"setenv={NAME}=0", "setenv=NCCL_CONF_FILE=late.conf", "start", SHOW) == [
        "0"
    ]


@pytest.mark.parametrize(
    ("env", "value"),
    [
        ({"LAGGARD_TRACE": "0"}, "0"),
        ({"LAGGARD_DISABLE": "1"}, "unset"),
        ({"LAGGARD_DISABLE": "True\r"}, "unset"),
    ],
)
def test_switches(lab, env, value):
    assert values(lab, "start", "launch=1", "sync", SHOW, **env) == [value]
    assert not lab.traces.exists() and not lab.spool_files()


def test_shell_keeps_its_environment(lab):
    done = lab.trace(
        "bash", "-c", f"echo ${NAME} $MINE; env | grep -c ^MINE=", env={"MINE": "kept"}
    )
    assert done.stdout.split() == ["0", "kept", "1"]


def test_invalid_setting_is_named_and_the_job_is_traced(lab):
    done = lab.trace(PROGRAMS / "habits", "start", "call=1", env={"LAGGARD_GPU": "fast"})
    assert "LAGGARD_GPU must be auto|cupti|marks|off" in done.stderr
    assert len(lab.calls("ncclAllReduce")) == 1
