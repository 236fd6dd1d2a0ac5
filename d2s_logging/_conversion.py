"""What adapters and `conversion()` report through: ids, nesting, timing, and the gate."""

import contextlib
import time
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from typing import Final, Self

from d2s_logging import _originals, _repeats, _settings
from d2s_logging._code import Code, Site, render
from d2s_logging._context import new_id, safe_str
from d2s_logging._emit import emit, wanted
from d2s_logging._events import FINAL_LEVEL, Event, Fields, Key, Language, Reason
from d2s_logging._spans import Spans
from d2s_logging._values import ALL_PASSES
from d2s_logging._wording import HINTS

FINAL_NAME: Final = "All Transformers"

_current: Final[ContextVar["Conversion | None"]] = ContextVar("d2s_conversion", default=None)

# Running one of these unconverted is what the engine means to do, so it explains no failure.
_HARMLESS: Final = {
    *(Reason.BUILTIN, Reason.BUILTIN_REPLACED, Reason.FRAMEWORK_API, Reason.CONSTRUCTOR),
    *(Reason.GRAPH_TOO_SMALL, Reason.TENSORS_FROZEN),
}
_HINTED: Final = {Event.FAILED, Event.FALLBACK, Event.BREAK, Event.RECOMPILED}

_MOST_NAMES: Final = 100
_pass_names: Final[dict[str, None]] = {}  # those that ran while the code level was a name

flush_repeats = _repeats.flush


def current(engine: str | None = None) -> "Conversion | None":
    """The innermost conversion that is running in this thread or task, of one engine or any."""
    conversion = _current.get()
    while conversion and engine not in (None, conversion.engine):
        conversion = conversion.parent
    return conversion


def reporter(engine: str) -> "Reporter":
    """The engine's running conversion or, outside any, a stand-in with no id."""
    return current(engine) or Reporter(engine)


class Reporter:
    """Reports an engine's events. Each method checks the gate, and none raises."""

    def __init__(self, engine: str | None, site: Site | None = None, limited: bool = True) -> None:
        self.engine, self.site = engine, site or Site()
        self.ids: Fields = {Key.ENGINE: engine} if engine else {}
        self._limited = limited
        self.hidden: set[str] = set()
        self._suspects: dict[tuple[object, object], Fields] = {}

    def hide(self, strings: Iterable[str]) -> None:
        """Run-time strings, to be removed from the engine's words and graphs from now on."""
        self.hidden.update(strings)

    def report(
        self,
        event: Event,
        site: Site | None = None,
        reason: Reason | None = None,
        text: str | None = None,
        fields: Fields | None = None,
    ) -> None:
        """`text` is the engine's own words. A finding gets its reason's hint unless it has one."""
        suspect = event in (Event.SKIPPED, Event.FALLBACK) and reason not in _HARMLESS
        on = wanted(event)
        if not (on or suspect):
            return
        found = self.ids | self.site.fields() | (site.fields() if site else {})
        if reason:
            found[Key.REASON] = reason.value
            if (event in _HINTED or suspect) and reason in HINTS:
                found[Key.HINT] = HINTS[reason]
        if text:
            found[Key.REASON_TEXT] = text
        found |= fields or {}
        sequence = None
        if on and (not self._limited or _repeats.admits(event, found)):
            if event != Event.SOURCE and not _originals.QUOTING.isdisjoint(found):
                self._learn()
            sequence = emit(event, found, self.hidden)
        if suspect:
            self._suspect(found, sequence)

    def converted(self, callee: str, site: Site | None = None) -> None:
        self.report(Event.CONVERTED, site, fields={Key.CALLEE: callee})

    def skipped(
        self, callee: str, reason: Reason, site: Site | None = None, text: str | None = None
    ) -> None:
        self.report(Event.SKIPPED, site, reason, text, {Key.CALLEE: callee})

    def source(self, code: Code, site: Site | None = None) -> None:
        """The text's first line is at the site's line."""
        _originals.note((site or self.site).path)
        if wanted(Event.SOURCE):
            self.report(Event.SOURCE, site, fields=_code_fields(code, Language.PYTHON))

    def applied(self, level: int, name: str, changed: bool | None, seconds: float | None) -> None:
        fields = _pass_fields(level, name, changed)
        if seconds is not None:
            fields[Key.DURATION] = round(seconds * 1000, 3)
        self.report(Event.PASS, fields=fields)

    def transformed(
        self,
        level: int,
        name: str,
        code: Code,
        changed: bool | None = None,
        language: str = Language.PYTHON,
    ) -> None:
        """Logs the code if the code level picks it; `all` picks it if it is known to be changed."""
        chosen = _settings.code_level()
        if isinstance(chosen, str) and level != FINAL_LEVEL and len(_pass_names) < _MOST_NAMES:
            _pass_names[name] = None
        if _settings.selects(chosen, level, name) or (chosen == ALL_PASSES and changed):
            self.code_after(level, name, code, changed, language)

    def code_after(
        self,
        level: int,
        name: str,
        code: Code,
        changed: bool | None = None,
        language: str = Language.PYTHON,
    ) -> None:
        fields = _pass_fields(level, name, changed) | _code_fields(code, language)
        self.report(Event.TRANSFORMED, fields=fields)

    def final(self, code: Code, language: str = Language.PYTHON) -> None:
        self.transformed(FINAL_LEVEL, FINAL_NAME, code, language=language)

    def dumped(self, code: Code, title: str | None = None) -> None:
        if wanted(Event.DUMPED):
            self.report(Event.DUMPED, text=title, fields=_code_fields(code, Language.GRAPH))

    def failed(
        self,
        error: BaseException,
        site: Site | None = None,
        reason: Reason = Reason.OTHER,
        fields: Fields | None = None,
        stack: Collection[Site] = (),
    ) -> Fields:
        """`stack` is the user's frames, outermost first: a skip on one of them explains most."""
        found: Fields = {
            Key.EXCEPTION_TYPE: type(error).__name__,
            Key.EXCEPTION_MESSAGE: safe_str(error),
        }
        if stack:
            found[Key.EXCEPTION_STACK] = "\n".join(
                f'  File "{frame.path}", line {frame.line}, in {frame.function}' for frame in stack
            )
        on_stack = [self._suspects.get((frame.path, frame.line)) for frame in stack]
        if suspects := list(filter(None, on_stack)) or list(self._suspects.values()):
            found |= suspects[-1]
        found |= fields or {}
        self.report(Event.FAILED, site, reason, fields=found)
        return found | {Key.REASON: reason.value}

    def _suspect(self, found: Fields, sequence: int | None) -> None:
        related = {
            Key.RELATED_SEQUENCE: sequence,
            Key.RELATED_NAME: found.get(Key.CALLEE, found.get(Key.FUNCTION)),
            Key.RELATED_REASON: found.get(Key.REASON),
            Key.RELATED_FILE: found.get(Key.FILE),
            Key.RELATED_LINE: found.get(Key.LINE),
        }
        place = (found.get(Key.FILE), found.get(Key.LINE))
        earlier = self._suspects.pop(place, {})
        if earlier.get(Key.RELATED_NAME) == related[Key.RELATED_NAME]:
            related[Key.RELATED_SEQUENCE] = sequence or earlier.get(Key.RELATED_SEQUENCE)
        self._suspects[place] = {key: value for key, value in related.items() if value is not None}

    def _learn(self) -> None:
        _originals.learn()


class Conversion(Reporter):
    """One function's conversion, nested under the one that is running.

    `with` makes it the running one, as do `begin` and `end`. Report its outcome before the end.
    """

    def __init__(self, engine: str, site: Site, limited: bool = True) -> None:
        super().__init__(engine, site, limited)
        self.parent = _current.get()
        self.ids[Key.CONVERSION] = new_id()
        self.unlogged: Code | None = None  # a source whose secrets a later text could quote
        self._reported: list[BaseException] = []
        self._outcome: Fields = {}
        self._spans: Spans | None = None
        self._start = time.perf_counter()
        if self.parent:
            self.ids[Key.PARENT] = self.parent.ids[Key.CONVERSION]
            self.hidden, self._reported = self.parent.hidden, self.parent._reported
            if self.parent.engine == engine:
                self._suspects = self.parent._suspects

    def begin(self) -> Self:
        _originals.note(self.site.path)
        above = self.parent._spans if self.parent else None
        self._spans = Spans(self.ids | self.site.fields(), above)
        self.ids |= self._spans.ids
        _current.set(self)
        return self

    def end(self) -> None:
        _current.set(self.parent)
        if self._spans:
            self._spans.end(self._outcome, Key.EXCEPTION_TYPE in self._outcome, self.hidden)
        if not self.parent:
            self._reported.clear()  # an exception holds its frames, and so the user's tensors

    __enter__ = begin

    def __exit__(self, *exception: object) -> None:
        self.end()

    def finished(self) -> None:
        self.report(Event.FINISHED, fields=self._duration())

    def failed(
        self,
        error: BaseException,
        site: Site | None = None,
        reason: Reason = Reason.OTHER,
        fields: Fields | None = None,
        stack: Collection[Site] = (),
    ) -> Fields:
        """An error that a nested conversion has reported isn't reported again."""
        if any(known in (error, error.__cause__) for known in self._reported):
            self._outcome = {Key.EXCEPTION_TYPE: type(error).__name__}
        else:
            fields = self._duration() | (fields or {})
            self._outcome = super().failed(error, site, reason, fields, stack)
        self._reported.append(error)
        return self._outcome

    def _duration(self) -> Fields:
        return {Key.DURATION: round((time.perf_counter() - self._start) * 1000, 3)}

    def _learn(self) -> None:
        conversion: Conversion | None = self
        while conversion:
            code, conversion.unlogged = conversion.unlogged, None
            if code is not None:
                with contextlib.suppress(Exception):
                    _originals.learn(render(code))
            conversion = conversion.parent
        super()._learn()


def tracks_changes() -> bool:
    """Whether anything needs to know if a pass changed the code."""
    return wanted(Event.PASS) or _settings.code_level() == ALL_PASSES


def passes_if_none_chosen() -> str:
    """The passes that ran, if the code level is a name that none of them has."""
    chosen = _settings.code_level()
    if isinstance(chosen, int) or chosen == ALL_PASSES or len(_pass_names) >= _MOST_NAMES:
        return ""
    is_known = any(_settings.selects(chosen, 0, name) for name in list(_pass_names))
    return "" if is_known else ", ".join(_pass_names)


def _pass_fields(level: int, name: str, changed: bool | None) -> Fields:
    fields: Fields = {Key.PASS_LEVEL: level, Key.PASS_NAME: name}
    return fields if changed is None else fields | {Key.PASS_CHANGED: changed}


def _code_fields(code: Code, language: str) -> Fields:
    try:
        return {Key.CODE: render(code), Key.CODE_LANGUAGE: language}
    except Exception:  # a half-built tree, or a transformer's own callable
        return {Key.WITHHELD: "error"}
