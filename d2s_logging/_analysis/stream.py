"""Counts records as they pass, in bounded memory."""

from collections.abc import Callable, Iterable
from typing import Any, Final

from d2s_logging._analysis import verdict_text
from d2s_logging._analysis.findings import KINDS, Finding, Place, engine_of, quote_lines
from d2s_logging._analysis.phrases import probed
from d2s_logging._analysis.tally import Export, Sighting, Spent, Tally, function_of
from d2s_logging._analysis.values import LARGEST, moment, typed
from d2s_logging._analysis.verdict import PHASES, Run, summarise
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Fields, Key

_NAMES_PER_FINDING: Final = 20
_SOURCE_CHARACTERS_PER_NAME: Final = 150
_SOURCE_OVERHEAD: Final = 300
_OCCURRENCES_EXPLAINED: Final = 20
_MOST_PROCESSES: Final = 50_000
_MOST_EXPORTS: Final = 100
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
        self._tallies: dict[tuple[Any, ...], Tally] = {}
        self._room = self._names_left = room
        self._findings_left = dict.fromkeys(KINDS, room // _NAMES_PER_FINDING)
        self._sources: dict[tuple[Any, Any, Any], str] = {}
        self._source_size = 0
        self._handlers: dict[str, Callable[[Tally, Fields], object]] = {
            **dict.fromkeys(KINDS, self._finding),
            Event.MESSAGE: self._message,
            Event.DROPPED: self._dropped,
            Event.DEGRADED: self._degraded,
            Event.PROBED: self._probed,
            Event.EXPORTED: self._exported,
            Event.RUN_STARTED: self._run_event,
            Event.RUN_FINISHED: self._run_event,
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
                process = get(Key.RUN), get(Key.RANK), get(Key.PID), get(Key.PROCESS)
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
        """One screen: how the run ended, the counts, the time and the worst findings."""
        return verdict_text.brief(self.runs(), colour)

    def _begin(self, process: tuple[Any, ...], fields: Fields) -> Tally:
        if len(self._tallies) == _MOST_PROCESSES:
            raise TooManyProcesses(f"More than {_MOST_PROCESSES:,} processes wrote these records.")
        started = f"{time:%Y-%m-%dT%H:%M:%S.%fZ}" if (time := moment(fields)) else None
        rank = typed(fields).get(Key.RANK)
        tally = self._tallies[process] = Tally(process[0], rank, process[2:], started)
        return tally

    def _has_room(self, tally: Tally) -> bool:
        """Takes the room for one name."""
        self._names_left -= 1
        if self._names_left < 0:
            tally.unlisted["functions"] += 1
        return self._names_left >= 0

    def _source(self, tally: Tally, fields: Fields) -> None:
        text, function = fields.get(Key.CODE), function_of(fields)
        if function not in tally.sourced and len(tally.sourced) < self._room:
            tally.sourced.add(function)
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
        found = ((t.run, s.finding) for t in self._tallies.values() for s in t.findings.values())
        quote_lines(found, self._sources)

    def _converted(self, tally: Tally, fields: Fields) -> None:
        callee = fields.get(Key.CALLEE)
        if callee not in tally.callees and self._has_room(tally):
            tally.callees.add(callee)

    def _graph(self, tally: Tally, fields: Fields) -> None:
        count, operators = _occurrences(fields), _amount(fields.get(Key.OP_COUNT))
        self._spent(tally, fields).graphs += count
        tally.events[Event.GRAPH] += count
        tally.operators += int(operators)

    def _pass(self, tally: Tally, fields: Fields) -> None:
        name, ms = fields.get(Key.PASS_NAME), fields.get(Key.DURATION) or 0.0
        if 0 < ms < LARGEST:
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
        ms, conversion, repeats = _amount(get(Key.DURATION)), get(Key.CONVERSION), get(Key.REPEATS)
        spent, own = self._spent(tally, fields), max(ms - nested.pop(conversion, 0.0), 0.0)
        if (parent := get(Key.PARENT)) is not None:
            if len(nested) > self._room:  # parents that a failure left without an end
                nested.clear()
            nested[parent] = nested.get(parent, 0.0) + ms
        elif tally.entry is None:
            tally.entry = function_of(fields)
        tally.ms += own
        # A backward graph is compiled at its first use: more time, but no further conversion.
        if not (spent.finished and Key.BACKEND_MS in fields and Key.TRACING_MS not in fields):
            tally.conversions += _occurrences(fields) if repeats else 1
        for phase in PHASES.keys() & fields.keys():
            tally.phase_ms[phase] = tally.phase_ms.get(phase, 0.0) + _amount(fields[phase])
        spent.ms += own
        if repeats and spent.recompile:
            spent.recompile.ms += ms
        for finding in tally.charged.pop(conversion, {}).values():
            finding.ms += ms
            if finding.kind == "recompile":
                spent.recompile = finding
        return spent

    def _spent(self, tally: Tally, fields: Fields) -> Spent:
        if (spent := tally.functions.get(key := function_of(fields))) is None:
            spent = Spent()
            if self._has_room(tally):
                tally.functions[key] = spent
        return spent

    def _run_event(self, tally: Tally, fields: Fields) -> None:
        tally.events[fields[Key.EVENT]] += 1
        tally.about |= typed(fields)

    def _exported(self, tally: Tally, fields: Fields) -> None:
        export = Export.of(typed(fields))
        is_new = Key.REPEATS not in fields and export not in tally.exports
        if is_new and len(tally.exports) < _MOST_EXPORTS:
            tally.exports.append(export)

    def _probed(self, tally: Tally, fields: Fields) -> None:
        """The first NaN is a finding. An infinity isn't, since masks are made of them."""
        if not tally.has_nan and fields.get(Key.PROBE_NANS):
            tally.has_nan, fields = True, typed(fields)
            text = f"{fields.get(Key.PROBE_NANS, 0):,} NaN in {probed(fields)}"
            if finding := self._finding(tally, fields | {Key.REASON_TEXT: text}):
                finding.related = _before_nan(tally)
            return
        tally.events[Event.PROBED] += 1
        if fields.get(Key.PROBE_INFS):
            tally.first_infinite = tally.first_infinite or fields
        else:
            tally.last_finite, tally.first_infinite = fields, None

    def _message(self, tally: Tally, fields: Fields) -> None:
        if fields.get(Key.LEVEL) in _WARNINGS:
            self._finding(tally, fields)

    def _dropped(self, tally: Tally, fields: Fields) -> None:
        self._finding(tally, fields)
        tally.dropped += typed(fields).get(Key.DROPPED_COUNT, 0)

    def _degraded(self, tally: Tally, fields: Fields) -> None:
        if self._finding(tally, fields := typed(fields)):
            what = fields.get(Key.UNSEEN) or f"what {fields.get(Key.HOOK, 'a hook')} does"
            tally.unseen[engine_of(fields), what] = None

    def _finding(self, tally: Tally, fields: Fields) -> Finding | None:
        """Count an occurrence, and give its finding if there is room for that."""
        get, event, count = fields.get, fields[Key.EVENT], _occurrences(fields)
        key = (
            *(event, get(Key.REASON), get(Key.FUNCTION), get(Key.DEFINITION_LINE)),
            get(Key.CALLEE) or get(Key.HOOK) or get(Key.DROPPED_SINK) or get(Key.PROBE_LABEL),
            *(get(Key.FILE), get(Key.LINE), get(Key.HINT_ID)),
        )
        seen = tally.findings.get(key)
        tally.events[event] += count
        if seen is None:
            if not self._findings_left[event]:
                tally.unlisted["findings"] += count
                return None
            self._findings_left[event] -= 1
            fields = typed(fields)
            root = Place.of(fields, Key.ROOT_FILE, Key.ROOT_LINE)
            seen = tally.findings[key] = Sighting(Finding.of(fields), root)
        finding = seen.finding
        if finding.count < _OCCURRENCES_EXPLAINED:
            seen.explain(typed(fields))
        finding.count += count
        if (eager := get(Key.EAGER_OP_COUNT)) is not None:
            finding.eager_ops = (finding.eager_ops or 0) + int(_amount(eager))
        if (conversion := get(Key.CONVERSION)) is not None:
            self._charge(tally, conversion, finding)
        return finding

    def _charge(self, tally: Tally, conversion: Any, finding: Finding) -> None:
        """A conversion's time is the cost of its recompile, and of its first other finding."""
        if len(tally.charged) > self._room // _NAMES_PER_FINDING:  # those that had already ended
            tally.charged.clear()
        tally.charged.setdefault(conversion, {}).setdefault(finding.kind == "recompile", finding)


def _before_nan(tally: Tally) -> str:
    text = "no probe before it was finite"
    if tally.last_finite:
        text = f"the last finite probe was {probed(typed(tally.last_finite))}"
    if tally.first_infinite:
        text += f"; then {probed(typed(tally.first_infinite))} had an infinity"
    return text


def _amount(value: Any) -> float:
    if not 0 <= (value := value or 0.0) < LARGEST:
        raise ValueError(value)
    return value  # type: ignore[no-any-return]


def _occurrences(fields: Fields) -> int:
    count = fields.get(Key.REPEATS) or 1
    if not 1 <= count < LARGEST:
        raise ValueError(count)
    return int(count)
