"""A finding: one thing that went wrong at one place, however often."""

import bisect
import dataclasses
import datetime
from collections.abc import Iterable
from typing import Any, Final

from d2s_logging._model import summaries
from d2s_logging._model.events import Event
from d2s_logging._model.fields import KEYS, Fields, Key

KINDS: Final[dict[str, str]] = {
    Event.FAILED: "failure",
    Event.FROZEN: "frozen",
    Event.FALLBACK: "fallback",
    Event.BREAK: "break",
    Event.RECOMPILED: "recompile",
    Event.DEGRADED: "degraded",
    Event.DROPPED: "dropped",
    Event.MESSAGE: "warning",
}
"""The kind of finding that an event gives, worst first."""

LONGEST_MS: Final = 1e12

_ORDER: Final = {kind: index for index, kind in enumerate(KINDS.values())}
_MOST_CAUSES: Final = 3
_DEEPEST_NESTING: Final = 50
_LONGEST_LINE: Final = 300
_LONGEST_DETAIL: Final = 3000

_WHOLE_NUMBERS: Final = [
    *(Key.LINE, Key.RELATED_LINE, Key.RANK, Key.PID, Key.VERBOSITY),
    *(Key.PASS_LEVEL, Key.OP_COUNT, Key.REPEATS, Key.DROPPED_COUNT),
]
_TYPES: Final[dict[str, tuple[type, ...]]] = {
    **dict.fromkeys(KEYS, (str,)),
    **dict.fromkeys(_WHOLE_NUMBERS, (int,)),
    **dict.fromkeys([Key.CONVERSION, Key.PARENT], (str, int)),
    **dict.fromkeys([Key.CHANGE_BEFORE, Key.CHANGE_AFTER], (str, int, float, bool, list)),
    Key.DURATION: (int, float),
    Key.PASS_CHANGED: (bool,),
}


def typed(fields: Fields) -> Fields:
    """The keys that the views use, less any value of the wrong type. A file may hold anything."""
    kept: Fields = {}
    for key, value in fields.items():
        if isinstance(value, float) and key in _WHOLE_NUMBERS and value.is_integer():
            kept[key] = int(value)  # tools that filter a log as a table write 12 as 12.0
        elif isinstance(value, _TYPES.get(key, ())):
            kept[key] = value
    if not 0 <= kept.get(Key.DURATION, 0) < LONGEST_MS:
        del kept[Key.DURATION]
    return kept


def moment(fields: Fields) -> datetime.datetime | None:
    """When a record was made, in UTC."""
    try:
        return datetime.datetime.fromisoformat(fields[Key.TIMESTAMP]).astimezone(datetime.UTC)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


@dataclasses.dataclass(slots=True)
class Finding:
    kind: str
    reason: str | None
    function: str | None
    callable: str | None
    file: str | None
    line: int | None
    line_text: str | None = None
    count: int = 0
    ranks: list[int] = dataclasses.field(default_factory=list)
    causes: list[str] = dataclasses.field(default_factory=list)
    related: str | None = None
    hint: str | None = None
    detail: str | None = None  # the engine's own words, where a cause doesn't hold them all

    @classmethod
    def of(cls, fields: Fields) -> "Finding":
        """From a typed record."""
        get = fields.get
        return cls(
            kind=KINDS[fields[Key.EVENT]],
            reason=get(Key.REASON),
            function=get(Key.FUNCTION),
            callable=get(Key.CALLEE),
            file=get(Key.FILE),
            line=get(Key.LINE),
            related=summaries.related(fields) or None,
            hint=get(Key.HINT),
            detail=_detail(fields),
        )

    def explain(self, cause: str) -> None:
        """Keep the first few different causes."""
        if cause and cause not in self.causes and len(self.causes) < _MOST_CAUSES:
            self.causes.append(cause)

    @property
    def title(self) -> str:
        """What follows the kind: `for helper in Net.forward`."""
        parts = [
            ("for", self.callable),
            ("of" if self.kind == "recompile" else "in", self.function),
        ]
        return " ".join(f"{word} {name}" for word, name in parts if name)

    @property
    def severity(self) -> tuple[int, int]:
        """Sorts the worst first."""
        return _ORDER[self.kind], -self.count


def cause(fields: Fields) -> str:
    """The detail of a typed record, on one line."""
    event = fields[Key.EVENT]
    if event == Event.MESSAGE:
        return summaries.cause({Key.REASON_TEXT: fields.get(Key.MESSAGE)})
    if event in (Event.DEGRADED, Event.DROPPED):
        return summaries.headline({key: fields[key] for key in fields.keys() - {Key.REPEATS}})
    return summaries.cause(fields)


def _detail(fields: Fields) -> str | None:
    keys = Key.REASON_TEXT, Key.EXCEPTION_MESSAGE, Key.EXCEPTION_STACK
    brief = cause(fields)
    texts = dict.fromkeys(fields.get(key, "").strip() for key in keys)
    return "\n\n".join(text for text in texts if text not in brief)[:_LONGEST_DETAIL] or None


def source_lines(text: str) -> list[str]:
    """Lines as Python numbers them: a form feed doesn't start one."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def quote_lines(
    findings: Iterable[tuple[Any, Finding]], sources: dict[tuple[Any, Any, Any], str]
) -> None:
    """Give findings the text of their lines. The key of a source is its run, file and line."""
    wanting = [(run, item) for run, item in findings if item.line_text is None]
    starts: dict[tuple[Any, Any], list[int]] = {(run, item.file): [] for run, item in wanting}
    for run, file, start in sources if starts else ():
        if (run, file) in starts and isinstance(start, int | float) and start % 1 == 0:
            starts[run, file].append(int(start))
    for in_file in starts.values():
        in_file.sort()
    for run, finding in wanting:
        if finding.line is None:
            continue
        in_file = starts[run, finding.file]
        end = bisect.bisect_right(in_file, finding.line)
        for start in reversed(in_file[max(end - _DEEPEST_NESTING, 0) : end]):
            text = sources[run, finding.file, start]
            if finding.line - start <= text.count("\n", 0, -1):
                finding.line_text = source_lines(text)[finding.line - start].strip()[:_LONGEST_LINE]
                break
