"""The examples in the docs run, and the docs list what the code defines.

A page's `python` and `sh` blocks run in order in one folder. A block whose first line is a
comment with only a file name is saved under that name instead.
"""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w.-]+\.\w+)\n")


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.engine
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("^```(python|sh)$", text_of(page), re.MULTILINE)],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run(page):
    shutil.copytree(ROOT / "examples", "examples")
    for number, (language, code) in enumerate(BLOCK.findall(text_of(page))):
        if name := FILE_NAME.match(code):
            Path(name[1]).write_text(code[name.end() :], encoding="utf-8")
        elif language == "sh":
            assert command("bash", "-ec", code).returncode == 0
        elif language == "python":
            script = Path(f"block_{number}.py")
            script.write_text(code, encoding="utf-8")
            runner = ["-m", "pytest"] if "def test_" in code else []
            assert command(sys.executable, *runner, script).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text_of(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in text_of(PAGES[0])] == []


def test_the_generated_parts_are_up_to_date():
    files = runpy.run_path(ROOT / "docs" / "generate.py")["generated"]()
    assert [path.name for path, text in files if text_of(path) != text] == [], "run make docs"
