"""From an event to the sinks: gate, redact, make the record, deliver."""

import itertools
import logging
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, Protocol

from d2s_logging import _context, _losses, _settings, _sizes
from d2s_logging._events import KEYS, LEVELS, SCHEMA, VERBOSITY, Event, Fields, Key
from d2s_logging._records import Head, Record, fields_of, new_head, new_record, rewrite
from d2s_logging._redaction import Mode, Policy, redact_fields
from d2s_logging._settings import logger

ALWAYS: Final = -1
"""The verbosity of an event that has a switch of its own."""


class Span(Protocol):
    """A conversion in a tracing backend."""

    ids: Fields  # `trace_id` and `span_id`, for the conversion's records

    def end(self, fields: Fields, failed: bool) -> None: ...


class Sink:
    """Where records go. Whatever `write` raises is counted and reported, and goes no further."""

    traces = False  # whether it has `start_span`

    def write(self, record: Record, fields: Fields) -> None:
        """Neither argument may be changed: other sinks get them too."""
        raise NotImplementedError

    def start_span(self, fields: Fields, parent: Span | None) -> Span | None:
        return None

    def flush(self) -> None:
        """Deliver what is still held, or add it to `_losses`."""

    def close(self) -> None:
        """Called after `flush`, and after the losses are reported."""


@dataclass(eq=False)
class Route:
    """A sink, and what it may see."""

    name: str
    sink: Sink
    verbosity: int | None = None
    mode: Mode = Mode.OFF
    chunk_bytes: int = 0

    def deliver(self, record: Record, fields: Fields, verbosity: int) -> None:
        if self.verbosity is not None and self.verbosity < min(verbosity, 3):
            return
        try:
            seen = self.narrow(fields) if self.mode or self.verbosity is not None else fields
            for piece in _sizes.split(seen, self.chunk_bytes) if self.chunk_bytes else (seen,):
                if piece is not fields:  # a `LogRecord` would hold more than this sink may see
                    record = Head(record.levelno, record.levelname, record.created)
                self.sink.write(record, piece)
        except Exception as error:
            _losses.add(self.name, error)

    def narrow(self, fields: Fields) -> Fields:
        if self.mode > output.policy.mode:
            fields = redact_fields(fields, Policy(self.mode, output.policy.patterns))
        if self.verbosity is not None and self.verbosity < fields.get(Key.VERBOSITY, -1):
            fields = fields | {Key.VERBOSITY: self.verbosity}
        return fields

    def attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            _losses.add(self.name, error)


@dataclass
class Output:
    """Everything that `_setup` decides."""

    policy: Policy = field(default_factory=Policy)
    run: str = ""
    routes: tuple[Route, ...] = ()
    echo: Route | None = None  # for `also_to_stdout`
    alarm: Route | None = None  # stderr: a loss is told there even if no route leads to it
    prepare: Callable[[], None] | None = None  # called before the next record, if set
    unclosed: set[Route] = field(default_factory=set)  # flushed at the end, though not in `routes`


output: Final = Output()
_sequence = itertools.count(1)


def _restart_sequence() -> None:
    global _sequence
    _sequence = itertools.count(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_sequence)


def wanted(event: Event) -> bool:
    """Ask before any work is spent on an event."""
    return VERBOSITY.get(event, ALWAYS) <= _settings.verbosity()


def ready() -> Output:
    if output.prepare is not None:
        output.prepare()
    return output


def emit(
    event: Event,
    fields: Fields,
    hidden: Collection[str] = (),
    verbosity: int | None = None,
    level: int | None = None,
) -> int | None:
    """Log a wanted event, and return its sequence number. Never raises.

    `hidden` holds the run-time strings that its text may quote.
    """
    if verbosity is None:
        verbosity = VERBOSITY.get(event, ALWAYS)
    if level is None:
        level = LEVELS[verbosity] if event in VERBOSITY else logging.INFO
    try:
        ready()
        fields = prepared(event, sequence := next(_sequence), fields, hidden)
        record: Record = (head := new_head(level))
        filtered = logger.filters and any(map(_acts, logger.filters))
        if filtered or logging.getLogRecordFactory() is not logging.LogRecord:
            record = new_record(fields, head)
            if not (kept := logger.filter(record)):
                return None
            record = kept if isinstance(kept, logging.LogRecord) else record
            fields = _after_filters(record, fields)
    except Exception as error:  # the application's record factory or filter
        _losses.add("any sink", error)
        return None
    if output.echo and _settings.called.get(_ECHO_SWITCHES.get(event, "logs_to_stdout")):
        output.echo.deliver(record, fields, verbosity)
    for route in output.routes:
        route.deliver(record, fields, verbosity)
    return sequence


_ECHO_SWITCHES: Final = {Event.TRANSFORMED: "code_to_stdout"}


def prepared(event: Event, sequence: int, fields: Fields, hidden: Collection[str] = ()) -> Fields:
    """The fields as a sink may see them."""
    stamped = {
        Key.EVENT: str(event),
        Key.SCHEMA: SCHEMA,
        Key.RUN: output.run,
        Key.SEQUENCE: sequence,
        Key.PID: os.getpid(),
        Key.VERBOSITY: min(_settings.verbosity(), 3),
        **_context.surroundings(),
        **fields,
    }
    return _context.encodable(redact_fields(stamped, output.policy, hidden))


def _acts(check: Any) -> bool:
    """`Plugin` is a filter only so that dictConfig makes one."""
    return getattr(type(check), "filter", None) is not logging.Filter.filter or bool(check.name)


def _after_filters(record: logging.LogRecord, fields: Fields) -> Fields:
    """What a filter has added is the application's context, and is redacted as that is."""
    found = fields_of(record)
    if all(fields.get(key) is value for key, value in found.items()):
        return found
    bound = _context.bound_fields(
        {key: found.pop(key) for key in found.keys() - fields.keys() - KEYS}
    )
    found = _context.encodable(redact_fields(found | bound, output.policy))
    rewrite(record, found)
    return found


def flush(routes: Sequence[Route], everything: bool = False) -> bool:
    """Deliver what these routes hold, then report their losses, or all. True if there were any."""
    names = None if everything else [route.name for route in routes]
    for route in routes:
        route.attempt(route.sink.flush)
    if losses := _losses.take(names):
        for loss in losses:
            report_dropped(loss)
        for route in routes:
            route.attempt(route.sink.flush)
        _losses.take(names)  # the reports that a broken sink couldn't take either
    return bool(losses)


def report_dropped(loss: _losses.Loss) -> None:
    """Tell stderr and every sink, whatever the verbosity. The one at fault may work again."""
    told = {Key.DROPPED_SINK: loss.sink, Key.DROPPED_COUNT: loss.records}
    try:
        fields = prepared(Event.DROPPED, next(_sequence), told | {Key.REASON_TEXT: loss.cause})
        record = new_record(fields, new_head(logging.WARNING))
        logger.filter(record)  # it may redact, but it may not hide a loss
        fields = _after_filters(record, fields)
    except Exception:  # the application's record factory or filter
        _settings.warn(f"{Event.DROPPED}: {loss.records} for {loss.sink}: {loss.cause}")
        return
    routes = output.routes
    if output.alarm and all(route.name != "stderr" for route in routes):
        routes = (output.alarm, *routes)
    for route in routes:
        route.deliver(record, fields, ALWAYS)
