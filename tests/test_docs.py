"""The docs' reference tables are the ones that the code is built from."""

import re

import pytest
from harness import LAGGARD, SOURCE


@pytest.mark.parametrize(
    ("table", "page"), [("settings", "usage"), ("causes", "reports"), ("records", "trace-format")]
)
def test_page_holds_the_current_table(lab, table, page):
    printed = lab.run(LAGGARD, "reference", table).stdout
    assert printed and printed in (SOURCE / f"docs/{page}.md").read_text()


def test_every_recorded_variable_is_documented():
    variables = re.findall(r'"(\w+)"', (SOURCE / "tracer/format/launcher.h").read_text())
    page = (SOURCE / "docs/usage.md").read_text()
    assert variables and [name for name in variables if f"`{name}`" not in page] == []
