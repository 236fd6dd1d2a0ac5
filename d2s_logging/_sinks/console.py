"""The console format: one short line an event, then its code, its diff or its hint."""

import os
from typing import Final

from d2s_logging._core.parsers import ALL_PASSES
from d2s_logging._core.runtime import runtime
from d2s_logging._core.terminal import comparable, diff, highlight, paint, printable
from d2s_logging._model import summaries
from d2s_logging._model.events import FINAL_LEVEL, Event
from d2s_logging._model.fields import KEYS, Fields, Key, Language
from d2s_logging._model.records import Record

# For each event: its label, its colour, and the key of what it is about.
_LOOKS: Final[dict[str, tuple[str, str, str]]] = {
    Event.FAILED: ("failed", "red", Key.FUNCTION),
    Event.FALLBACK: ("fallback", "yellow", Key.CALLEE),
    Event.DEGRADED: (Event.DEGRADED, "yellow", Key.HOOK),
    Event.DROPPED: (Event.DROPPED, "yellow", Key.DROPPED_SINK),
    Event.SOURCE: ("source", "blue", Key.FUNCTION),
    Event.CONVERTED: ("converted", "green", Key.CALLEE),
    Event.FINISHED: ("finished", "green", Key.FUNCTION),
    Event.GRAPH: ("graph", "green", Key.FUNCTION),
    Event.BREAK: ("break", "yellow", Key.FUNCTION),
    Event.RECOMPILED: ("recompiled", "yellow", Key.FUNCTION),
    Event.SKIPPED: ("skipped", "dim", Key.CALLEE),
    Event.PASS: ("pass", "dim", Key.FUNCTION),
    Event.CACHE_HIT: ("cache hit", "dim", Key.FUNCTION),
    Event.DUMPED: ("graph text", "blue", Key.FUNCTION),
    Event.TRANSFORMED: ("code", "blue", Key.FUNCTION),
    Event.PROBED: ("probe", "cyan", Key.PROBE_LABEL),
}
_FINDINGS: Final = {Event.FAILED, Event.FALLBACK, Event.BREAK, Event.RECOMPILED}
_INDENT: Final = " " * 4
_REMEMBERED: Final = 64


class Console:
    """Keeps each recent conversion's last code, to show the next pass as a diff."""

    def __init__(self) -> None:
        self._shown: dict[str, Fields] = {}

    def render(self, record: Record, fields: Fields, colour: bool) -> str:
        notes = [
            f"{name}: {_one_line(text)}"
            for name, text in (("earlier", summaries.related(fields)), ("hint", _hint(fields)))
            if text
        ]
        body = self._code(fields, colour) + [paint(note, "cyan", colour) for note in notes]
        return "\n".join([_head(record, fields, colour), *(_INDENT + line for line in body)])

    def _code(self, fields: Fields, colour: bool) -> list[str]:
        if Key.CODE not in fields:
            return []
        code, before = fields[Key.CODE], None
        if Key.CONVERSION in fields and fields.get(Key.CODE_LANGUAGE) != Language.GRAPH:
            before = self._shown.pop(fields[Key.CONVERSION], None)
            self._shown[fields[Key.CONVERSION]] = fields
            for stale in list(self._shown)[:-_REMEMBERED]:
                self._shown.pop(stale, None)
        if fields[Key.EVENT] == Event.SOURCE:
            numbered = enumerate(highlight(code, colour), fields.get(Key.LINE, 1))
            return [f"{paint(f'{n:>4} |', 'dim', colour)} {line}".rstrip() for n, line in numbered]
        if before and runtime.settings.code_level() == ALL_PASSES:
            first = before[Key.EVENT] == Event.SOURCE
            return diff(
                comparable(before[Key.CODE], code) if first else before[Key.CODE], code, colour
            )
        return highlight(code, colour)


def _head(record: Record, fields: Fields, colour: bool) -> str:
    event = fields.get(Key.EVENT, "")
    if event in _LOOKS:
        label, style, about = _LOOKS[event]
        subject = _one_line(fields.get(about) or fields.get(Key.FUNCTION, ""))
        parts = [
            paint(subject, "bold", colour and style != "dim"),
            paint(_one_line(_place(fields)), "dim", colour),
            _one_line(_detail(fields)),
        ]
    else:
        label = record.levelname.lower()
        style = {"error": "red", "warning": "yellow"}.get(label, "dim")
        text = printable(str(fields.get(Key.MESSAGE, ""))).rstrip()
        parts = [text.replace("\n", f"\n{_INDENT}")]  # so that it can't pass for another record
    bound = " ".join(f"{name}={value}" for name, value in fields.items() if name not in KEYS)
    parts.append(paint(_one_line(bound), "dim", colour))
    origin = f"d2s[{fields[Key.RANK]}]" if Key.RANK in fields else "d2s"
    line = f"{paint(origin, 'dim', colour)} {paint(f'{label:<10}', style, colour)} "
    return (line + "  ".join(filter(None, parts))).rstrip()


def _place(fields: Fields) -> str:
    """Where a user may want to go, the path is one that an editor can open."""
    event = fields[Key.EVENT]
    if event in (Event.PASS, Event.TRANSFORMED, Event.FINISHED):
        return ""
    if Key.FILE not in fields or (event not in _FINDINGS and event != Event.SOURCE):
        return summaries.place(fields)
    try:
        here = os.getcwd() + os.sep  # noqa: PTH109
    except OSError:  # the working directory was deleted
        here = ""
    path = str(fields[Key.FILE]).removeprefix(here)
    return f"{path}:{fields[Key.LINE]}" if Key.LINE in fields else path


def _detail(fields: Fields) -> str:
    parts = []
    if fields.get(Key.PASS_LEVEL) == FINAL_LEVEL:
        parts.append("final")
    elif Key.PASS_LEVEL in fields:
        after = "after " if fields[Key.EVENT] == Event.TRANSFORMED else ""
        parts.append(f"{after}{fields[Key.PASS_LEVEL]} {fields.get(Key.PASS_NAME, '')}")
    if Key.DROPPED_COUNT in fields:
        parts.append(f"{fields[Key.DROPPED_COUNT]} lost")
    parts += [fields.get(Key.REASON, ""), summaries.cause(fields) or summaries.figures(fields)]
    return ": ".join(filter(None, parts)) + summaries.repeats(fields)


def _hint(fields: Fields) -> str:
    first = fields.get(Key.EVENT) in _FINDINGS and Key.REPEATS not in fields
    return str(fields.get(Key.HINT, "")) if first else ""


def _one_line(text: object) -> str:
    return printable(str(text)).replace("\n", " ")
