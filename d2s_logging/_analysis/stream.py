"""Counts records as they pass, in bounded memory."""

from collections.abc import Callable, Iterable
from typing import Any, Final

from d2s_logging._analysis import verdict_text
from d2s_logging._analysis.findings import (
    KINDS,
    LONGEST_MS,
    Finding,
    cause,
    moment,
    quote_lines,
    typed,
)
from d2s_logging._analysis.tally import Spent, Tally
from d2s_logging._analysis.verdict import Run, summarise
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Fields, Key

_NAMES_PER_FINDING: Final = 20
_SOURCE_CHARACTERS_PER_NAME: Final = 150
_SOURCE_OVERHEAD: Final = 300
_OCCURRENCES_EXPLAINED: Final = 20
_MOST_PROCESSES: Final = 50_000
_WARNINGS: Final = frozenset(["WARNING", "ERROR", "CRITICAL"])


class TooManyProcesses(Exception):
    """Each process has a tally, so memory is bounded only if their number is."""


class Analysis:
    """Takes records shaped like JSON lines, and gives a verdict on each run among them.

    It remembers `room` names of functions, and findings and source in proportion. Past that the
    totals stay exact, but for the number of functions, and the verdict says what is left out.
    """

    def __init__(self, room: int = 5000) -> None:
        self.malformed = 0
        self._tallies: dict[tuple[Any, Any, Any], Tally] = {}
        self._room = self._names_left = room
        self._findings_left = dict.fromkeys(KINDS, room // _NAMES_PER_FINDING)
        self._sources: dict[tuple[Any, Any, Any], str] = {}
        self._source_size = 0
        self._handlers: dict[str, Callable[[Tally, Fields], None]] = {
            **dict.fromkeys(KINDS, self._finding),
            Event.MESSAGE: self._message,
            Event.DROPPED: self._dropped,
            Event.FAILED: self._failed,
            Event.FINISHED: self._finished,
            Event.SOURCE: self._source,
            Event.CONVERTED: self._converted,
            Event.GRAPH: self._graph,
            Event.PASS: self._pass,
        }

    def add(self, fields: Fields) -> None:
        self.extend([fields])

    def extend(self, records: Iterable[Fields]) -> None:
        tallies, handlers = self._tallies, self._handlers
        for fields in records:
            get = fields.get
            try:
                handler = handlers.get(fields[Key.EVENT])
                process = get(Key.RUN), get(Key.RANK), get(Key.PID)
                tally = tallies.get(process) or self._begin(process, fields)
                tally.records += 1
                tally.verbosities.add(get(Key.VERBOSITY))
                tally.engines.add(get(Key.ENGINE))
                if handler is not None:
                    handler(tally, fields)
            except (KeyError, TypeError, ValueError):
                self.malformed += 1

    def runs(self) -> list[Run]:
        """In the order in which they started."""
        self._quote_lines()
        return summarise(list(self._tallies.values()))

    def verdict(self, colour: bool) -> str:
        """A few lines: the counts, the time and the worst findings."""
        return verdict_text.brief(self.runs(), colour)

    def _begin(self, process: tuple[Any, Any, Any], fields: Fields) -> Tally:
        if len(self._tallies) == _MOST_PROCESSES:
            raise TooManyProcesses(f"More than {_MOST_PROCESSES:,} processes wrote these records.")
        started = f"{time:%Y-%m-%dT%H:%M:%S.%fZ}" if (time := moment(fields)) else None
        tally = self._tallies[process] = Tally(process[0], typed(fields).get(Key.RANK), started)
        return tally

    def _has_room(self, tally: Tally) -> bool:
        """Takes the room for one name."""
        self._names_left -= 1
        if self._names_left < 0:
            tally.unlisted["functions"] += 1
        return self._names_left >= 0

    def _source(self, tally: Tally, fields: Fields) -> None:
        text = fields.get(Key.CODE)
        key = tally.run, fields.get(Key.FILE), fields.get(Key.LINE)
        if not isinstance(text, str) or self._sources.get(key) == text:
            return
        if self._source_size > self._room * _SOURCE_CHARACTERS_PER_NAME:
            self._quote_lines()
            self._sources.clear()
            self._source_size = 0
        self._sources[key] = text
        self._source_size += len(text) + _SOURCE_OVERHEAD

    def _quote_lines(self) -> None:
        tallies = self._tallies.values()
        quote_lines(((t.run, item) for t in tallies for item in t.findings.values()), self._sources)

    def _converted(self, tally: Tally, fields: Fields) -> None:
        callee = fields.get(Key.CALLEE)
        if callee not in tally.callees and self._has_room(tally):
            tally.callees.add(callee)

    def _graph(self, tally: Tally, fields: Fields) -> None:
        tally.events[Event.GRAPH] = tally.events.get(Event.GRAPH, 0) + _occurrences(fields)
        name = fields.get(Key.FUNCTION)
        if name not in tally.graphed and self._has_room(tally):
            tally.graphed.add(name)

    def _pass(self, tally: Tally, fields: Fields) -> None:
        name, ms = fields.get(Key.PASS_NAME), fields.get(Key.DURATION) or 0.0
        if 0 < ms < LONGEST_MS:
            if name in tally.pass_ms:
                tally.pass_ms[name] += ms
            elif self._has_room(tally):
                tally.pass_ms[name] = ms

    def _finished(self, tally: Tally, fields: Fields) -> None:
        self._ended(tally, fields).finished = True

    def _failed(self, tally: Tally, fields: Fields) -> None:
        self._finding(tally, fields)
        if Key.DURATION in fields:
            self._ended(tally, fields)

    def _ended(self, tally: Tally, fields: Fields) -> Spent:
        get, nested = fields.get, tally.nested_ms
        ms = get(Key.DURATION) or 0.0
        if not 0 <= ms < LONGEST_MS:
            raise ValueError(ms)
        own = max(ms - nested.pop(get(Key.CONVERSION), 0.0), 0.0)
        if (parent := get(Key.PARENT)) is not None:
            if len(nested) > self._room:  # parents that a failure left without an end
                nested.clear()
            nested[parent] = nested.get(parent, 0.0) + ms
        tally.ms += own
        tally.conversions += _occurrences(fields) if get(Key.REPEATS) else 1
        key = get(Key.FUNCTION), get(Key.FILE)
        if (spent := tally.functions.get(key)) is None:
            spent = Spent()
            if self._has_room(tally):
                tally.functions[key] = spent
        spent.ms += own
        return spent

    def _message(self, tally: Tally, fields: Fields) -> None:
        if fields.get(Key.LEVEL) in _WARNINGS:
            self._finding(tally, fields)

    def _dropped(self, tally: Tally, fields: Fields) -> None:
        self._finding(tally, fields)
        tally.dropped += typed(fields).get(Key.DROPPED_COUNT, 0)

    def _finding(self, tally: Tally, fields: Fields) -> None:
        get, event, count = fields.get, fields[Key.EVENT], _occurrences(fields)
        subject = get(Key.CALLEE) or get(Key.HOOK) or get(Key.DROPPED_SINK)
        key = event, get(Key.REASON), get(Key.FUNCTION), subject, get(Key.FILE), get(Key.LINE)
        finding = tally.findings.get(key)
        tally.events[event] = tally.events.get(event, 0) + count
        if finding is None and not self._findings_left[event]:
            tally.unlisted["findings"] += count
            return
        if finding is None or finding.count < _OCCURRENCES_EXPLAINED:
            fields = typed(fields)
            if finding is None:
                finding = tally.findings[key] = Finding.of(fields)
                self._findings_left[event] -= 1
            if not (finding.causes and Key.REPEATS in fields):  # a summary adds nothing new
                finding.explain(cause(fields))
        finding.count += count


def _occurrences(fields: Fields) -> int:
    count = fields.get(Key.REPEATS) or 1
    if count < 1:
        raise ValueError(count)
    return int(count)
