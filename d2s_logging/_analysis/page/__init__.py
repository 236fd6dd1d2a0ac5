"""The HTML report: one file that loads nothing and runs only its own script."""

import base64
import hashlib
from importlib import resources
from typing import Final

import jinja2
from markupsafe import Markup

from d2s_logging._analysis import finding_text, phrases, verdict_text
from d2s_logging._analysis.archive import Archive
from d2s_logging._analysis.page import listings
from d2s_logging._analysis.page.timeline import timeline
from d2s_logging._analysis.story import stories
from d2s_logging._analysis.verdict import Run, setting
from d2s_logging._core.terminal import printable

_MOST_FINDINGS: Final = 1000
_MOST_RUNS: Final = 20


def render(title: str, runs: list[Run], archive: Archive, notes: list[str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_legible,
    )
    environment.globals.update(
        phrases=phrases,
        text=verdict_text,
        finding_text=finding_text,
        code=listings,
        setting=setting,
    )
    style, script = (
        resources.files(__name__).joinpath(name).read_text("utf-8")
        for name in ("report.css", "report.js")
    )
    sections = [_Section(number, run, archive) for number, run in enumerate(runs[-_MOST_RUNS:], 1)]
    if len(sections) < len(runs):
        notes = [*notes, f"These are the last {_MOST_RUNS} of the log's {len(runs):,} runs."]
    return environment.get_template("report.html").render(
        title=title,
        notes=notes + archive.notes,
        most_findings=_MOST_FINDINGS,
        runs=sections,
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


class _Section:
    """What the page shows of one run."""

    def __init__(self, number: int, run: Run, archive: Archive) -> None:
        self.id, self.run = f"run{number}", run
        self.timeline = timeline([end for name in run.ids for end in archive.ends.get(name, [])])
        told = stories(archive, run)
        self.stories = {f"{self.id}-f{index}": story for index, story in enumerate(told, 1)}
        self._anchors: dict[str, dict[str | None, str]] = {}
        for anchor, story in self.stories.items():
            self._anchors.setdefault(story.name, {})[story.file] = anchor
        self._lines = {
            id(item): f"{anchor}-{item.line}"
            for anchor, story in self.stories.items()
            for item in story.findings
            if item.file == story.file and item.line in story.lines
        }

    def anchor(self, name: str | None, file: str | None) -> str | None:
        """Of the function of that name; of the one in `file`, if several have it."""
        anchors = self._anchors.get(name or "", {})
        return anchors.get(file) or next(iter(anchors.values()), None)

    def line_anchor(self, finding: object) -> str | None:
        return self._lines.get(id(finding))


def _legible(value: object) -> object:
    """Logged text can't reorder the page with direction marks, or hold what UTF-8 can't."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
