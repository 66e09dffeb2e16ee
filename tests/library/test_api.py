"""The table against real NCCL releases, and the library's own exports and needs."""

import fnmatch
import re
import subprocess

import pytest
from harness import BUILD, LIBRARY, SOURCE

RELEASES = sorted((BUILD / "nccl-releases").glob("*/exports.txt"))
LISTED = (SOURCE / "tests/library/nccl_ignored.txt").read_text().splitlines()
IGNORED = [line.split()[0] for line in LISTED if line and not line.startswith("#")]


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def exports():
    return {line.split()[-1] for line in output("nm", "-D", "--defined-only", LIBRARY).splitlines()}


def expand(header, macros):
    return output("cc", "-E", "-P", f"-I{SOURCE}", "-", input=f'#include "{header}"\n{macros}')


def shape(parameters):
    """Parameter types as the ABI sees them: any pointer is like any other."""
    types = []
    for parameter in parameters.split(","):
        words = [word for word in parameter.split() if word != "const"]
        if words in ([], ["void"]):
            continue
        is_pointer = "*" in parameter or words[0] in ("ncclComm_t", "ncclWindow_t", "cudaStream_t")
        types.append("pointer" if is_pointer else words[0])
    return types


def wrapped():
    rows = expand(
        "interpose/nccl_table.h",
        "#define ROW(name, kind, parameters, ...) @nccl##name parameters\nNCCL_TABLE(ROW)",
    )
    return {name: shape(parameters) for name, parameters in re.findall(r"@(\w+) \((.*?)\)", rows)}


def declared(header):
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", header.read_text(), flags=re.S)
    found = re.findall(r"(?:ncclResult_t|char\s*\*|void)\s+(nccl\w+)\s*\(([^()]*)\)\s*;", text)
    return {name: shape(parameters) for name, parameters in found}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.parent.name)
def test_each_function_of_a_release_is_wrapped_or_ignored(release):
    header, table = declared(release.parent / "nccl.h"), wrapped()
    assert "ncclAllReduce" in header
    for name in {*header, *release.read_text().split()}:
        is_ignored = any(fnmatch.fnmatchcase(name, pattern) for pattern in IGNORED)
        assert (name in table) != is_ignored, name
        if name in table:
            assert table[name] == header[name], name


def test_the_lists_hold_nothing_that_no_release_has():
    if not RELEASES:
        pytest.skip("./bootstrap check fetches the NCCL releases")
    real = {name for release in RELEASES for name in release.read_text().split()}
    assert set(wrapped()) <= real
    assert [pattern for pattern in IGNORED if not fnmatch.filter(real, pattern)] == []


def test_library_exports_only_what_it_intercepts():
    macros = "#define ONE(symbol, ...) @symbol\n"
    macros += "#define TWO(symbol, suffix, ...) @symbol @symbol suffix\n"
    rows = expand("interpose/hook_table.h", macros + "DRIVER_HOOKS(ONE, TWO) CUPTI_HOOKS(ONE)")
    hooks = {re.sub(r'[\s"]', "", row) for row in rows.split("@")[1:]}
    signals = "sigaction signal bsd_signal ssignal sysv_signal __sysv_signal sigset"
    assert exports() == {*wrapped(), *hooks, *signals.split(), "dlsym", "_exit", "_Exit"}


def test_library_needs_only_glibc():
    needed = re.findall(r"NEEDED.*\[(.*?)[.-]", output("readelf", "-d", LIBRARY))
    assert "libc" in needed and set(needed) <= {"libc", "libdl", "libpthread", "ld"}
