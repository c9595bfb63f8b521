"""The examples in the README and the manual run, and the reference is whole."""

import dataclasses
import re

import pytest

import tfr_expand
from tests.support import ROOT, run_python
from tfr_expand.options import Options

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks(page)))
    assert run_python(script, cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)[^)]*\)", re.sub(r"`+[^`]*`+", "", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_name_option_and_counter():
    text = (ROOT / "docs/reference.md").read_text()
    options = [option.name for option in dataclasses.fields(Options)]
    names = [*tfr_expand.__all__, *options, *tfr_expand.counters()]
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []
