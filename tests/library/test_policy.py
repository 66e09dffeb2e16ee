"""The launch policy inside a job: a default is set unless the user chose where NCCL would read."""

import platform
import re
import shutil

import pytest
from harness import JOB, LAGGARD, LIBRARY, PROGRAMS, STANDIN, findings, noted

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


def policy(lab, *rules):
    (lab.folder / "my.conf").write_text("".join(f"{rule} because Tested.\n" for rule in rules))
    return {"LAGGARD_POLICY": "my.conf"}


def with_mount(lab, target, files, *command, env=None):
    """Runs a command that sees only these files in the folder `target`."""
    for name, text in files.items():
        (lab.folder / "mount" / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.folder / "mount" / name).write_text(text)
    script = f'mount --bind mount {target} || exit 77; exec "$@"'
    inside = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if lab.run(*inside, "true").returncode != 0:
        pytest.skip("the kernel refuses a mount namespace")
    return lab.run(*inside, *command, env=env)


def at_site(lab, rules, *arguments, env=None):
    files = {"laggard/policy.conf": "".join(f"{rule} because Site says.\n" for rule in rules)}
    return with_mount(lab, "/etc", files, LAGGARD, "run", "-o", lab.traces, *arguments, env=env)


@pytest.mark.sanitized
def test_rules_reach_children_that_change_directory_and_are_recorded(lab):
    env = policy(lab, "default NCCL_ALGO='ring;allreduce:tree'", "default NCCL_IB_TIMEOUT=22")
    (lab.folder / "late.conf").write_text("NCCL_IB_TIMEOUT=18")
    steps = ["chdir=away", f"exec={PROGRAMS}/habits", "getenv=NCCL_IB_TIMEOUT"]
    steps += ["setenv=NCCL_CONF_FILE=../late.conf", "start", "getenv=NCCL_IB_TIMEOUT"]
    done = lab.run(PROGRAMS / "habits", *steps, env=lab.preloaded(**env))
    assert (done.stdout.split(), done.stderr) == (["22", "18"], "")
    assert recorded(lab) == {
        f"{NAME}=0": 2,
        "NCCL_ALGO=ring;allreduce:tree": 2,
        "NCCL_IB_TIMEOUT=18": 1,
        "NCCL_CONF_FILE=../late.conf": 3,
    }
    origins = [event["text"] for event in lab.events("setting_origin")]
    assert f"NCCL_ALGO\n{lab.folder}/my.conf:1\nTested." in origins
    assert "NCCL_IB_TIMEOUT\n../late.conf:1\n" in origins


@pytest.mark.parametrize(("version", "then"), [(22809, ["1", "0"]), (22903, ["2", "unset"])])
def test_rule_on_the_version_applies_at_the_first_call(lab, version, then):
    env = policy(
        lab,
        "default NCCL_CROSS_NIC=2",
        "default NCCL_CROSS_NIC=1 if nccl<2.29",
        "default NCCL_NVLS_ENABLE=0 if NCCL_CROSS_NIC=1",
    )
    show = ["getenv=NCCL_CROSS_NIC", "getenv=NCCL_NVLS_ENABLE"]
    seen = values(lab, *show, "id", *show, STANDIN_NCCL_VERSION=version, **env)
    assert seen == ["2", "unset", *then]


def test_child_drops_an_inherited_default_whose_condition_no_longer_holds(lab):
    env = policy(lab, "default NCCL_IB_SL=1 if QUEUE is unset")
    steps = ["getenv=NCCL_IB_SL", "setenv=QUEUE=a", f"exec={PROGRAMS}/habits", "getenv=NCCL_IB_SL"]
    assert values(lab, *steps, **env) == ["1", "unset"]


def test_site_forces_over_every_choice_and_says_so(lab):
    show = "getenv=NCCL_IB_SL"
    steps = [show, f"exec={PROGRAMS}/habits", show, "setenv=NCCL_IB_SL=5", "start", show]
    env = policy(lab, "default NCCL_IB_SL=2") | {"NCCL_IB_SL": 3}
    done = at_site(lab, ["force NCCL_IB_SL=1"], PROGRAMS / "habits", *steps, env=env)
    assert done.stdout.split() == ["1", "1", "1"]
    assert re.findall(r"forces NCCL_IB_SL=1 in place of your (.): Site", done.stderr) == ["3", "5"]
    assert [event["forced"] for event in lab.events("setting_origin")].count(1) == 1


def test_users_value_comes_back_where_the_force_does_not_hold(lab):
    show = "getenv=NCCL_IB_SL"
    steps = [show, "setenv=QUEUE=a", f"exec={PROGRAMS}/habits", show]
    rules = ["force NCCL_IB_SL=1 if QUEUE is unset"]
    done = at_site(lab, rules, PROGRAMS / "habits", *steps, env={"NCCL_IB_SL": 3})
    assert done.stdout.split() == ["1", "3"]


@pytest.mark.parametrize(
    ("options", "env", "refused"),
    [
        ([], {"NCCL_P2P_DISABLE": 1}, True),
        ([], {"NCCL_P2P_DISABLE": 0}, False),
        ([], {"NCCL_P2P_DISABLE": 1, "LAGGARD_DISABLE": 1}, False),
        (["--nccl-version", "2.18.1"], {}, True),
        (["--nccl-version", "2.28.9"], {}, False),
    ],
)
def test_run_refuses_where_the_site_says_so(lab, options, env, refused):
    rules = ["refuse if NCCL_P2P_DISABLE=1", "refuse if nccl<2.19"]
    done = at_site(lab, rules, *options, "echo", "ran", env=env)
    assert (done.returncode, done.stdout) == ((78, "") if refused else (0, "ran\n"))
    assert bool(re.search(r"policy.conf:\d: this site refuses.*Site says", done.stderr)) == refused


def test_library_only_warns_of_a_refusal(lab):
    done = at_site(lab, ["refuse if nccl=2.28"], PROGRAMS / "habits", "start", "call=1")
    assert done.returncode == 0 and done.stderr.count("but this one has started") == 1


def test_system_file_wins(lab):
    command = [LAGGARD, "run", "-o", lab.traces, PROGRAMS / "habits", SHOW, "start", SHOW]
    done = with_mount(lab, "/etc", {"nccl.conf": f"{NAME}=1"}, *command)
    assert done.stdout.split() == ["unset", "1"]


@pytest.mark.parametrize("through_run", [True, False])
def test_broken_policy_is_named_once_and_the_job_runs(lab, through_run):
    env = policy(lab, "defualt NCCL_IB_SL=2", "default NCCL_IB_SL=1") | {"NCCL_DEBUGG": "WARN"}
    script = f"sh -c true; for r in 0 1 2; do LOCAL_RANK=$r {PROGRAMS}/habits id; done"
    command = ["sh", "-c", f"{script}; echo $NCCL_IB_SL"]
    if through_run:
        done = lab.trace(*command, env=env)
    else:
        done = lab.run(*command, env=lab.preloaded(**env))
    assert (done.returncode, done.stdout) == (0, "1\n")
    assert done.stderr.count("my.conf:1: a rule starts with") == 1
    assert done.stderr.count("Did you mean NCCL_DEBUG?") == 1
    assert len(lab.events("policy_warning")) == 6


@pytest.mark.parametrize("known_by", ["name", "hip"])
def test_rccl_is_left_alone(lab, known_by):
    rccl = PROGRAMS / "renamed-rccl.so"
    if known_by == "name":
        rccl = shutil.copy(STANDIN / "libnccl-other.so.2", lab.folder / "librccl.so.1")
    env = policy(lab, "default NCCL_IB_SL=1", "warn") | {"NCCL_DEBUGG": 1, "NCCL_IB_TC": 4}
    steps = ["id", SHOW, "getenv=NCCL_IB_SL", "getenv=NCCL_IB_TC", "getenv=LAGGARD_DEFAULTED"]
    env = lab.preloaded(LD_PRELOAD=f"{LIBRARY}:{rccl}", **env)
    done = lab.run(PROGRAMS / "habits", *steps, env=env)
    assert (done.stdout.split(), done.stderr) == (["unset", "unset", "4", "unset"], "")
    libraries = {fact["text"].split("=")[0] for fact in lab.events("fact")}
    assert "rccl" in libraries and "nccl" not in libraries


@pytest.mark.parametrize(("devices", "value"), [(["kfd"], "unset"), (["kfd", "nvidiactl"], "0")])
def test_nothing_is_set_on_a_host_with_only_amd_gpus(lab, devices, value):
    command = [LAGGARD, "run", PROGRAMS / "habits", SHOW]
    assert with_mount(lab, "/dev", dict.fromkeys(devices, ""), *command).stdout.strip() == value


def test_build_and_architecture_are_recorded(lab):
    values(lab, "start")
    notes = lab.run("readelf", "-n", STANDIN / "libnccl.so.2").stdout
    facts = {fact["text"] for fact in lab.events("fact")}
    build = re.search(r"Build ID: (\w+)", notes)[1]
    assert {f"nccl-build={build}", f"architecture={platform.machine()}"} <= facts


@pytest.mark.sanitized
def test_changes_by_the_job_are_recorded(lab):
    (lab.folder / "named.conf").write_text("NCCL_IB_TC=4")
    steps = [f"setenv={NAME}=1", "unsetenv=NCCL_IB_SL", "id", "setenv=NCCL_MAX_CTAS=4", "start"]
    steps += ["setenv=NCCL_MAX_CTAS=8", "setenv=NCCL_MY_TOKEN=hush", "call=1"]
    values(lab, *steps, NCCL_IB_SL=1, NCCL_CONF_FILE="named.conf")
    assert recorded(lab)[f"{NAME}=1"] == 3
    assert [(event["text"], event["late"]) for event in lab.events("setting_change")] == [
        ("NCCL_IB_SL", 0),
        ("NCCL_MAX_CTAS=4", 1),
        ("NCCL_MAX_CTAS=8", 1),
        ("NCCL_MY_TOKEN=(withheld)", 1),
    ]
    report = lab.report()
    assert report["job"]["settings"]["NCCL_MAX_CTAS"] == "4"
    assert noted(report, "NCCL_MAX_CTAS=8 after NCCL had started. NCCL keeps the value")
    assert not noted(report, "NCCL_MAX_CTAS=4")


def test_graph_registration_is_read_at_the_first_capture(lab):
    steps = ["start", f"setenv={NAME}=1", "start", "capture=1", f"setenv={NAME}=0"]
    values(lab, *steps)
    report = lab.report()
    assert report["job"]["settings"][NAME] == "1" and noted(report, f"{NAME}=0 after NCCL")


def test_healthy_job_with_its_own_settings_has_no_finding(lab):
    lab.trace(JOB, "--steps", "4", "--compute-us", "10", env={NAME: 1, "NCCL_ALGO": "Ring"})
    assert findings(lab.report()) == []
