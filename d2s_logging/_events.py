"""Schema 1: the events, keys and reason kinds, each defined once."""

import enum
import logging
from typing import Any, Final

SCHEMA: Final = 1
LOGGER_NAME: Final = "d2s"
TRACE: Final = 5  # the logging level of verbosity 3
FINAL_LEVEL: Final = 100  # the code level of the code after the last pass

Fields = dict[str, Any]
"""A record's flat dotted keys, with JSON values."""


class Event(enum.StrEnum):
    """Values of `otel.event.name`."""

    FAILED = "d2s.conversion.failed"
    FALLBACK = "d2s.conversion.fallback"
    DEGRADED = "d2s.adapter.degraded"
    DROPPED = "d2s.records.dropped"
    SOURCE = "d2s.source.captured"
    CONVERTED = "d2s.callable.converted"
    FINISHED = "d2s.conversion.finished"
    GRAPH = "d2s.graph.captured"
    BREAK = "d2s.graph.break"
    RECOMPILED = "d2s.graph.recompiled"
    SKIPPED = "d2s.callable.skipped"
    PASS = "d2s.pass.applied"
    CACHE_HIT = "d2s.cache.hit"
    DUMPED = "d2s.graph.dumped"
    TRANSFORMED = "d2s.code.transformed"
    PROBED = "d2s.tensor.probed"
    MESSAGE = "d2s.message"


VERBOSITY: Final[dict[str, int]] = {
    Event.FAILED: -1,
    **dict.fromkeys([Event.FALLBACK, Event.DEGRADED, Event.DROPPED], 0),
    **dict.fromkeys([Event.SOURCE, Event.CONVERTED, Event.FINISHED], 1),
    **dict.fromkeys([Event.GRAPH, Event.BREAK, Event.RECOMPILED], 1),
    **dict.fromkeys([Event.SKIPPED, Event.PASS], 2),
    **dict.fromkeys([Event.CACHE_HIT, Event.DUMPED], 3),
}
"""The lowest verbosity that shows an event. Those left out have a switch of their own."""

LEVELS: Final = {-1: logging.ERROR, 0: logging.WARNING, 1: logging.INFO, 2: logging.DEBUG, 3: TRACE}
"""The logging level of each verbosity."""


class Key:
    """The keys of a record. None is a dotted prefix of another."""

    EVENT: Final = "otel.event.name"
    SCHEMA: Final = "d2s.schema"
    RUN: Final = "d2s.run.id"
    SEQUENCE: Final = "d2s.sequence"  # counts from 1 in each process
    PID: Final = "process.pid"
    VERBOSITY: Final = "d2s.verbosity"  # in force for this record's sink

    ENGINE: Final = "d2s.engine"
    RANK: Final = "d2s.rank"
    CONVERSION: Final = "d2s.conversion.id"
    PARENT: Final = "d2s.conversion.parent_id"
    FUNCTION: Final = "code.function.name"
    FILE: Final = "code.file.path"
    LINE: Final = "code.line.number"
    TRACE_ID: Final = "trace_id"
    SPAN_ID: Final = "span_id"

    CODE: Final = "d2s.code.text"  # a source's first line is at LINE
    CODE_HASH: Final = "d2s.code.hash"
    CODE_SIZE: Final = "d2s.code.size"  # in characters, after redaction of secrets
    CODE_LANGUAGE: Final = "d2s.code.language"
    PASS_LEVEL: Final = "d2s.pass.level"
    PASS_NAME: Final = "d2s.pass.name"
    PASS_CHANGED: Final = "d2s.pass.changed"
    CALLEE: Final = "d2s.callable.name"
    REASON: Final = "d2s.reason.kind"
    REASON_TEXT: Final = "d2s.reason.text"
    HINT: Final = "d2s.reason.hint"  # always a fixed sentence of ours, so it is never redacted
    DURATION: Final = "d2s.duration_ms"
    OP_COUNT: Final = "d2s.graph.op_count"
    REPEATS: Final = "d2s.repeat.count"  # how many occurrences a record stands for; absent is 1

    # What caused a recompile: "argument x", "shape", "[3]", "[5]".
    CHANGE_SUBJECT: Final = "d2s.change.subject"
    CHANGE_ASPECT: Final = "d2s.change.aspect"
    CHANGE_BEFORE: Final = "d2s.change.before"
    CHANGE_AFTER: Final = "d2s.change.after"

    # The earlier skip or fallback that may explain a failure.
    RELATED_SEQUENCE: Final = "d2s.related.sequence"  # absent if the verbosity hid that record
    RELATED_NAME: Final = "d2s.related.name"
    RELATED_REASON: Final = "d2s.related.kind"
    RELATED_FILE: Final = "d2s.related.file"
    RELATED_LINE: Final = "d2s.related.line"

    EXCEPTION_TYPE: Final = "exception.type"
    EXCEPTION_MESSAGE: Final = "exception.message"
    EXCEPTION_STACK: Final = "exception.stacktrace"

    MESSAGE_LEVEL: Final = "d2s.message.level"  # the level given to `translator.log`
    MESSAGE_TEMPLATE: Final = "d2s.message.template"  # only where arguments were filled in
    HOOK: Final = "d2s.adapter.hook"
    DROPPED_COUNT: Final = "d2s.dropped.count"
    DROPPED_SINK: Final = "d2s.dropped.sink"

    REDACTION_MODE: Final = "d2s.redaction.mode"
    REDACTION_COUNT: Final = "d2s.redaction.count"
    WITHHELD: Final = "d2s.redaction.withheld"  # why text is missing

    # One record's text in several: they share RUN, PID and SEQUENCE, and join in order of index.
    CHUNK_INDEX: Final = "d2s.chunk.index"  # from 0
    CHUNK_COUNT: Final = "d2s.chunk.count"

    PROBE_LABEL: Final = "d2s.probe.label"
    PROBE_SHAPE: Final = "d2s.probe.shape"
    PROBE_DTYPE: Final = "d2s.probe.dtype"
    PROBE_DEVICE: Final = "d2s.probe.device"
    PROBE_MIN: Final = "d2s.probe.min"
    PROBE_MAX: Final = "d2s.probe.max"
    PROBE_MEAN: Final = "d2s.probe.mean"
    PROBE_NORM: Final = "d2s.probe.l2_norm"
    PROBE_NANS: Final = "d2s.probe.nan_count"
    PROBE_INFS: Final = "d2s.probe.inf_count"
    PROBE_HEAD: Final = "d2s.probe.head"
    PROBE_FINGERPRINT: Final = "d2s.probe.fingerprint"

    # Only in JSON lines; a LogRecord has attributes of its own for these.
    TIMESTAMP: Final = "timestamp"
    LEVEL: Final = "level"
    LOGGER: Final = "logger"
    MESSAGE: Final = "message"


KEYS: Final = frozenset(value for name, value in vars(Key).items() if name.isupper())
"""Any other key of a record is a value that the application bound."""


class Language:
    """Values of `d2s.code.language`."""

    PYTHON: Final = "python"  # the user's source, or a rewrite of it
    GRAPH: Final = "graph"  # an engine's text for a traced graph; it can hold run-time values


class Reason(enum.StrEnum):
    """Values of `d2s.reason.kind`, for all engines."""

    MARKED = "marked_not_to_static"
    BUILTIN = "builtin"
    BUILTIN_REPLACED = "builtin_replaced"
    FRAMEWORK_API = "framework_api"
    LIBRARY = "library"
    LAMBDA = "lambda"
    GENERATOR = "generator"
    CONSTRUCTOR = "constructor"
    NOT_IN_GLOBALS = "not_in_module_globals"
    NO_SOURCE = "source_unavailable"

    DATA_DEPENDENT_BRANCH = "data_dependent_branch"
    DATA_DEPENDENT_VALUE = "data_dependent_value"
    UNSUPPORTED_CALL = "unsupported_call"
    UNSUPPORTED_SYNTAX = "unsupported_syntax"
    GRAPH_TOO_SMALL = "graph_too_small"
    RECOMPILE_LIMIT = "recompile_limit"
    NOTHING_CAPTURED = "nothing_captured"
    TENSORS_FROZEN = "tensors_frozen"

    BRANCH_MISMATCH = "branch_mismatch"
    INVALID_OPERAND = "invalid_operand"

    SHAPE_CHANGED = "shape_changed"
    DTYPE_CHANGED = "dtype_changed"
    ARGUMENT_CHANGED = "argument_changed"
    GLOBAL_STATE_CHANGED = "global_state_changed"

    OTHER = "other"


class Aspect:
    """Values of `d2s.change.aspect`. Only VALUE's before and after are the program's data."""

    SHAPE: Final = "shape"
    DTYPE: Final = "dtype"
    TYPE: Final = "type"
    LENGTH: Final = "length"
    DEVICE: Final = "device"
    MODE: Final = "mode"  # train or eval, gradients on or off, autocast
    IDENTITY: Final = "identity"  # another object; has no before or after
    VALUE: Final = "value"
