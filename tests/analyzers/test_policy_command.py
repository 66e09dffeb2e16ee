"""laggard policy: the rules' order and grammar, the lint, and the three formats."""

import json
import os
import platform
import random
import re

import pytest
from harness import LAGGARD, SOURCE

GRAPH = "NCCL_GRAPH_REGISTER"
RULE = "default NCCL_IB_SL=1 because Lane one.\n"
REAL_FILES = SOURCE.parent / "shared/data/nccl-conf"


@pytest.fixture(autouse=True)
def only_the_tests_files(lab):
    lab.env |= {"NCCL_CONF_FILE": "/dev/null", "XDG_CONFIG_HOME": None}


def write(lab, name, text):
    path = lab.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    path.chmod(0o644)
    return path


def show(lab, *options, site="", named=None, conf=None, **env):
    if named is not None:
        env["LAGGARD_POLICY"] = write(lab, "my.conf", named)
    if conf is not None:
        env["NCCL_CONF_FILE"] = write(lab, "nccl.conf", conf)
    site = write(lab, "site.conf", site)
    done = lab.run(LAGGARD, "policy", "--format=json", "--site", site, *options, env=env)
    shown = json.loads(done.stdout)
    assert done.returncode == (78 if shown["refusals"] else 0)
    shown["values"] = {row["name"]: row["value"] for row in shown["settings"]}
    shown["sources"] = {row["name"]: row["source"] for row in shown["settings"]}
    return shown


def only_warning(shown):
    (warning,) = shown["warnings"]
    return warning


def test_out_of_the_box(lab):
    shown = show(lab)
    assert shown["values"] == {GRAPH: "0", "NCCL_CONF_FILE": "/dev/null"}
    assert shown["warnings"] == shown["pending"] == []
    text = lab.run(LAGGARD, "policy").stdout
    assert re.search(rf"{GRAPH}=0 +default, built-in\n +With 1", text)


@pytest.mark.parametrize("layers", range(7))
def test_each_layer_beats_those_before_it(lab, layers):
    def rule(layer, action="default"):
        return f"{action} {GRAPH}={layer} because Layer.\n" if layer <= layers else ""

    write(lab, ".config/laggard/policy.conf", rule(2))
    shown = show(
        lab,
        site=rule(6, "force") + rule(1),
        named=rule(3),
        conf=f"{GRAPH}=4" if layers >= 4 else "",
        **{GRAPH: 5 if layers >= 5 else None},
    )
    source = [*["default"] * 4, "nccl-file", "environment", "forced"][layers]
    assert (shown["values"][GRAPH], shown["sources"][GRAPH]) == (str(layers), source)


def test_user_file_follows_xdg(lab):
    write(lab, "xdg/laggard/policy.conf", RULE)
    assert show(lab, XDG_CONFIG_HOME=lab.folder / "xdg")["values"]["NCCL_IB_SL"] == "1"


def test_conditions(lab):
    here = {"x86_64": "amd64", "aarch64": "ARM64"}[platform.machine()]
    truths = {
        f"arch={platform.machine()}": True,
        f"arch = {here}": True,
        "arch=ppc64le": False,
        "arch!=ppc64le and nccl==2.28": True,
        "nccl=2.28.9": True,
        "nccl<2.28.10": True,
        "nccl<=2.28": True,
        "nccl>2.28": False,
        "nccl>=2.9": True,
        "nccl!=2.28": False,
        "NCCL_IB_TC=16": True,
        "NCCL_IB_TC>9 and NCCL_IB_TC<=15": False,
        "NCCL_ALGO=ring": True,
        "NCCL_ALGO is set and NCCL_PROTO is unset": True,
        "NCCL_PROTO!=LL": True,
        "NCCL_IB_SL<1": False,
        "ALLOC='*expandable_segments:True*'": True,
        f"{GRAPH}=0": True,
    }
    rules = "".join(f"warn if {condition} because {condition}\n" for condition in truths)
    env = {"NCCL_IB_TC": "0x10", "ALLOC": "a:1,expandable_segments:True"}
    shown = show(lab, "--nccl-version=2.28.9-1", named=rules, conf="NCCL_ALGO=Ring", **env)
    held = [warning.split(": ", 1)[1] for warning in shown["warnings"]]
    assert held == [condition for condition, truth in truths.items() if truth]


def test_rule_on_the_version_is_pending_unless_it_fails_already(lab):
    rules = "default NCCL_IB_SL=1 if nccl<3.0 because A\nwarn if nccl<3.0 and arch=z80 because B"
    shown = show(lab, named=rules)
    assert [rule["reason"] for rule in shown["pending"]] == ["A"]
    assert "NCCL_IB_SL" not in shown["values"]


def test_users_default_does_not_slip_past_the_site(lab):
    site = "refuse if NCCL_IB_SL=1 because No.\nforce NCCL_IB_TC=4 if NCCL_IB_SL=1 because Yes."
    shown = show(lab, site=site, named=RULE)
    assert shown["refusals"][0]["reason"] == "No." and shown["values"]["NCCL_IB_TC"] == "4"


@pytest.mark.parametrize(
    "text",
    [
        RULE.replace("\n", "\r\n"),
        "# note\r" + RULE.replace("\n", "\r"),
        "\ufeff" + RULE.strip(),
        "\n\n  # note\n\tDEFAULT  NCCL_IB_SL = '1'\tBecause: Lane one.  \n\n",
    ],
)
def test_file_as_people_save_it(lab, text):
    shown = show(lab, named=text)
    (row,) = [row for row in shown["settings"] if row["name"] == "NCCL_IB_SL"]
    assert (row["value"], row["reason"], shown["warnings"]) == ("1", "Lane one.", [])


@pytest.mark.sanitized
def test_faulty_line_is_named_and_the_rest_apply(lab):
    faults = {
        "NCCL_IB_TC=1": "starts with default",
        "force NCCL_IB_TC=1 because A": "may force or refuse",
        "refuse because A": "may force or refuse",
        "default LD_PRELOAD=x.so because A": "only NCCL_*",
        "default NCCL_CONF_FILE=x because A": "only NCCL_*",
        "default NCCL_IB_TC because A": "NAME=VALUE",
        "default NCCL_IB_TC='1 because A": "one word or quoted",
        "default NCCL_IB_TC=\u201c1\u201d because A": "ASCII",
        "default NCCL_ALGO='a NCCL_PROTO=b' because A": "no other setting",
        "default NCCL_IB_TC=1": "reason",
        "default NCCL_IB_TC=1 because": "reason",
        "warn if arch=a or arch=b because A": "'and'",
        "warn if version<2.28 because A": "nccl, arch",
        "warn if nccl<22809 because A": "2.28.9",
        "warn if arch<5 because A": "can be compared",
        "warn if NCCL_ALGO because A": "one of =",
        "warn if NCCL_ALGO is on because A": "'set'",
        "warn because " + "a" * 1024: "1,024 bytes",
    }
    shown = show(lab, named="\r\n".join([*faults, RULE]))
    assert set(shown["values"]) == {GRAPH, "NCCL_CONF_FILE", "NCCL_IB_SL"}
    for line, (warning, words) in enumerate(zip(shown["warnings"], faults.values(), strict=True)):
        assert f"my.conf:{line + 1}: " in warning and words in warning


def test_file_that_cannot_be_used_is_named(lab):
    os.mkfifo(lab.folder / "pipe")
    write(lab, "open", RULE).chmod(0o666)
    write(lab, "wide", RULE.encode("utf-16"))
    write(lab, "large", RULE + "#" * 65536)
    causes = {"pipe": "regular", "open": "anyone", "wide": "UTF-8", "large": "64 KiB"}
    for name, cause in (causes | {"absent": "No such file"}).items():
        shown = show(lab, LAGGARD_POLICY=name)
        assert f"/{name}: " in only_warning(shown) and cause in only_warning(shown)
        assert shown["values"] == {GRAPH: "0", "NCCL_CONF_FILE": "/dev/null"}


@pytest.mark.sanitized
def test_limits(lab):
    assert "my.conf:256: the policy may have 256" in only_warning(show(lab, named=RULE * 300))
    assert len(show(lab, named="nonsense\n" * 100)["warnings"]) == 32
    shown = show(lab, conf="".join(f"NCCL_OFI_{i}=1\n" for i in range(600)) + f"{GRAPH}=1")
    assert "no policy rule is applied" in only_warning(shown) and GRAPH not in shown["values"]


def test_misspelt_names(lab):
    meant = {
        "NCCL_SOCKET_IFNAMES": "NCCL_SOCKET_IFNAME",
        "NCCL_DEBGU": "NCCL_DEBUG",
        "NCCL_BUFF_SIZE": "NCCL_BUFFSIZE",
        "NCCL_DISABLE_P2P": "NCCL_P2P_DISABLE",
        "NCCL_NVLS_DISABLE": "NCCL_NVLS_ENABLE",
        "NCCL_GRAPH_REGISTRATION": GRAPH,
        "NCCL_DEBUG_SUBSYSTEM": "NCCL_DEBUG_SUBSYS",
        "NCCL_NCCL_ALGO": "NCCL_ALGO",
        "nccl_proto": "NCCL_PROTO",
    }
    warnings = "\n".join(show(lab, **dict.fromkeys(meant, 1))["warnings"])
    assert dict(re.findall(r"no setting (\w+)\. Did you mean (\w+)\?", warnings)) == meant
    shown = show(lab, named="default NCCL_ALOG=a if NCCL_PORTO=b because A", conf="NCCL_NETT=IB")
    assert len(shown["warnings"]) == 3


def test_names_that_others_set_raise_nothing(lab):
    names = "VERSION HOME ROOT LIB_DIR OFI_RDMA FASTRAK_IFNAME ASYNC_ERROR_HANDLING TIMEOUT"
    names += " IBEXT_DISABLE INSPECTOR_ENABLE IB_PKEY_VALUE LL_THRESHOLD SOMETHING_QUITE_NEW"
    assert show(lab, **{f"NCCL_{name}": 1 for name in names.split()})["warnings"] == []


@pytest.mark.sanitized
def test_lines_that_nccl_misreads(lab):
    lines = {
        "\ufeffNCCL_IB_TC=1": "byte order mark",
        "NCCL_IB_SL = 1": "space before the '='",
        "  NCCL_IB_SL=1": "indented",
        "export NCCL_IB_SL=1": "'export'",
        "NCCL_IB_SL 1": "no '='",
        "NCCL_P2P_DISABLE=true": "NCCL_P2P_DISABLE=true as 0",
        "NCCL_BUFFSIZE=8M": "8M as 8",
        "NCCL_IB_TIMEOUT=022": "022 as 18",
        'NCCL_IB_DISABLE="1"': "quotes",
        "NCCL_NET= IB": "spaces",
        "NCCL_PROTO=Simple # safe": "comment",
        "NCCL_TOPO_FILE=$HOME/t.xml": "unexpanded",
        "NCCL_ALGO=Ring\r": "CRLF",
        "NCCL_ALGO=Tree": "first NCCL_ALGO wins, on line 13",
        "NCCL_IB_HCA=" + "a" * 1024: "1023 bytes",
    }
    warnings = show(lab, conf="\n".join(lines))["warnings"]
    for line, (warning, words) in enumerate(zip(warnings, lines.values(), strict=True)):
        assert f"nccl.conf:{line + 1}: " in warning and words in warning
    assert "true as 0" in only_warning(show(lab, NCCL_IB_DISABLE="true"))
    assert "UTF-16" in only_warning(show(lab, conf="NCCL_IB_SL=1".encode("utf-16")))
    assert "No such file" in only_warning(show(lab, NCCL_CONF_FILE="absent"))


def test_oddities_that_nccl_reads_rightly(lab):
    conf = "NCCL_IB_HCA==mlx5_0:1,mlx5_1\nNCCL_SOCKET_IFNAME=^docker,lo\nNCCL_IB_SL= 1 # lane\n"
    conf += "NCCL_IB_TC=0x29\r\n\r\n  # NCCL_ALGO = Ring\nNCCL_IB_DISABLE=false\nNCCL_CROSS_NIC=\n"
    assert show(lab, conf=conf)["warnings"] == []
    shown = show(lab, "--nccl-version=2.30.3", conf="NCCL_ALGO=Ring\r\n")
    assert (shown["values"]["NCCL_ALGO"], shown["warnings"]) == ("Ring", [])


def test_real_files(lab):
    if not REAL_FILES.is_dir():
        pytest.skip("the shared nccl-conf files are absent")
    found = {path.name: show(lab, NCCL_CONF_FILE=path) for path in REAL_FILES.iterdir()}
    assert ":8: NCCL keeps the quotes" in only_warning(found.pop("oci_a100_b4.8.conf"))
    for shown in found.values():
        assert shown["warnings"] == [] and shown["values"]["NCCL_IB_HCA"].startswith("=mlx5_0,")


def test_shell_lines_are_safe_and_stay_defaults(lab):
    value = "a'b $(touch x) `touch x`; \\"
    env = {
        "LAGGARD_POLICY": write(lab, "my.conf", f'default NCCL_NET="{value}" because $(touch x)'),
        "NCCL_CONF_FILE": write(lab, "a\ntouch x", "NCCL_IB_SL=1\nNCCL_A;touch x=1\n"),
        "NCCL_OFI_LINES": "a\ntouch x\n\x1b[2J",
        "NCCL_MY_TOKEN": "hush",
    }
    script = f'eval "$({LAGGARD} policy --format shell)"; printenv NCCL_NET NCCL_MY_TOKEN'
    script += f"; echo ${{NCCL_IB_SL-unset}}; {LAGGARD} policy"
    lines = lab.run("sh", "-c", script, env=env).stdout.split("\n", 3)
    assert lines[:3] == [value, "hush", "unset"] and not (lab.folder / "x").exists()
    assert re.search(rf"{GRAPH}=0 +default", lines[3]) and not re.search("hush|\x1b", lines[3])


@pytest.mark.parametrize("words", [["--format=xml"], ["--nccl-version=2.28"], ["my.conf"]])
def test_bad_usage(lab, words):
    done = lab.run(LAGGARD, "policy", *words)
    assert (done.returncode, done.stdout) == (2, "") and done.stderr


@pytest.mark.sanitized
def test_fuzzed_files_set_nothing_but_nccl_variables(lab):
    chance = random.Random(4)
    seeds = [
        RULE.strip(),
        "force NCCL_ALGO='a b' if nccl>=2.28.9 and arch!=z80 and X is unset because B",
        'warn if NCCL_IB_SL<=0x10 and PATH="*[a-z]*" because C',
        "NCCL_IB_HCA==mlx5_0",
    ]
    pieces = [b"'", b'"', b"=", b" ", b"\r", b"\xff", b"%n", b"NCCL_", b"A" * 130, b"9" * 900, b""]

    def line():
        text = bytearray(chance.choice(seeds).encode())
        for _ in range(chance.randrange(4)):
            at = chance.randrange(len(text) + 1)
            text[at : at + chance.choice([0, 1, 9, 99])] = chance.choice(pieces)
        return bytes(text)

    applied = 0
    for _ in range(25):
        site, conf = (b"\n".join(line() for _ in range(200)) for _ in range(2))
        shown = show(lab, "--nccl-version=2.28.9", site=site, conf=conf)
        assert all(re.fullmatch(r"NCCL_\w*", name, re.ASCII) for name in shown["values"])
        applied += "forced" in shown["sources"].values()
    assert applied


def test_manual_holds_the_tables_and_a_sound_example(lab):
    page = (SOURCE / "docs/policy.md").read_text()
    tables = lab.run(LAGGARD, "policy", "--tables").stdout.split("\n\n")
    assert len(tables) == 2 and all(f"\n\n{table.strip()}\n\n" in page for table in tables)
    assert all("| <https://" in row for row in tables[1].splitlines()[2:])
    example = re.search(r"```\n(# /etc/laggard.*?)```", page, re.S)[1]
    assert show(lab, site=example)["warnings"] == []
    rows = re.findall(r"^\| `(.*?)`", tables[1], re.M)
    rules = "".join(f"default NCCL_IB_SL=1 if {row} because A\n" for row in rows)
    assert show(lab, named=rules)["warnings"] == []
