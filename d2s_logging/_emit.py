"""From an event to the sinks: gate, redact, make the record, deliver."""

import contextlib
import itertools
import logging
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Final, Protocol

from d2s_logging import _context, _settings
from d2s_logging._events import LEVELS, SCHEMA, VERBOSITY, Event, Fields, Key
from d2s_logging._records import fields_of, new_record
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

    def write(self, record: logging.LogRecord, fields: Fields) -> None:
        """Neither argument may be changed: other sinks get them too."""
        raise NotImplementedError

    def start_span(self, fields: Fields, parent: Span | None) -> Span | None:
        return None

    def close(self) -> None:
        """Deliver what is still held."""


@dataclass(eq=False)
class Route:
    """A sink, and what it may see."""

    name: str
    sink: Sink
    verbosity: int | None = None
    mode: Mode = Mode.OFF
    dropped: int = 0

    def deliver(self, record: logging.LogRecord, fields: Fields, verbosity: int) -> None:
        if self.verbosity is not None and self.verbosity < min(verbosity, 3):
            return
        try:
            narrowed = self.narrow(fields)
            if narrowed is not fields:
                made, record = record, new_record(narrowed, record.levelno)
                record.created, record.msecs = made.created, made.msecs
            self.sink.write(record, narrowed)
        except Exception as error:
            self.drop(error)

    def narrow(self, fields: Fields) -> Fields:
        if self.mode > output.policy.mode:
            fields = redact_fields(fields, Policy(self.mode, output.policy.patterns))
        if self.verbosity is not None and self.verbosity < fields.get(Key.VERBOSITY, -1):
            fields = fields | {Key.VERBOSITY: self.verbosity}
        return fields

    def drop(self, error: Exception) -> None:
        """The cause is told at once, and the count when the sink closes."""
        self.dropped += 1
        if self.dropped == 1:
            cause = getattr(error, "strerror", None) or type(error).__name__
            _settings.warn(f"can't write to {self.name}: {cause}")


@dataclass
class Output:
    """Everything that `_setup` decides."""

    policy: Policy = field(default_factory=Policy)
    run: str = ""
    routes: tuple[Route, ...] = ()
    echo: Route | None = None  # for `also_to_stdout`
    alarm: Route | None = None  # stderr: a loss is told there even if no route leads to it
    prepare: Callable[[], None] | None = None  # called before the next record, if set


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
    sequence = next(_sequence)
    try:
        ready()
        fields = redact_fields(_stamped(event, sequence, fields), output.policy, hidden)
        record = new_record(fields, level)
        if logger.filters:
            if not (kept := logger.filter(record)):
                return None
            record = kept if isinstance(kept, logging.LogRecord) else record
            fields = fields_of(record)
    except Exception as error:  # the application's record factory or filter
        for route in output.routes:
            route.drop(error)
        return None
    switch = "code_to_stdout" if event == Event.TRANSFORMED else "logs_to_stdout"
    if output.echo and _settings.called.get(switch):
        output.echo.deliver(record, fields, verbosity)
    for route in output.routes:
        route.deliver(record, fields, verbosity)
    return sequence


def report_dropped(sink: str, count: int, cause: str | None = None) -> None:
    """Tell stderr and the other sinks of a loss, whatever the verbosity."""
    fields: Fields = {Key.DROPPED_SINK: sink, Key.DROPPED_COUNT: count}
    if cause:
        fields[Key.REASON_TEXT] = cause
    with contextlib.suppress(Exception):  # the application's record factory
        fields = redact_fields(_stamped(Event.DROPPED, next(_sequence), fields), output.policy)
        record = new_record(fields, logging.WARNING)
        routes = [route for route in output.routes if route.name != sink]
        if output.alarm and all(route.name != "stderr" for route in routes):
            routes.append(output.alarm)
        for route in routes:
            route.deliver(record, fields, ALWAYS)


def _stamped(event: Event, sequence: int, fields: Fields) -> Fields:
    return {
        Key.EVENT: event.value,
        Key.SCHEMA: SCHEMA,
        Key.RUN: output.run,
        Key.SEQUENCE: sequence,
        Key.PID: os.getpid(),
        Key.VERBOSITY: min(_settings.verbosity(), 3),
        **_context.surroundings(),
        **fields,
    }
