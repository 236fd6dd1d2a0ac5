"""What a record says about where it was made: run, rank, trace and the application's context."""

import contextlib
import functools
import hashlib
import logging
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

import orjson

from d2s_logging._events import KEYS, Fields, Key
from d2s_logging._records import STANDARD

RUN_VARIABLE: Final = "D2S_RUN_ID"
_RANK_VARIABLES: Final = ("RANK", "PADDLE_TRAINER_ID")
_LAUNCHER_VARIABLES: Final = ("TORCHELASTIC_RUN_ID", "PADDLE_LOCAL_RANK")

# A bound name is changed where it would overwrite a key or be a dotted prefix of one: ours,
# `logging`'s, structlog's or ecs-logging's.
_TAKEN: Final = frozenset(
    {*STANDARD, *dir(logging.LogRecord), *(key.partition(".")[0] for key in KEYS)}
    | {"", "event", "positional_args", "_logger", "_name", "_record", "_from_structlog"}
    | {"@timestamp", "log", "ecs"}
)


def new_id() -> str:
    """Not from `random`, whose state belongs to the program."""
    return os.urandom(8).hex()


def run_id() -> str:
    """Kept in the environment, so that child processes share it."""
    if not (known := os.environ.get(RUN_VARIABLE, "").strip()):
        known = os.environ[RUN_VARIABLE] = _launch_id() or new_id()
    return known


def _launch_id() -> str | None:
    """The same in every rank that one launcher starts. A launcher's own job id can be reused."""
    if not any(name in os.environ for name in _LAUNCHER_VARIABLES):
        return None
    launcher = [str(os.getppid()), os.environ.get("TORCHELASTIC_RUN_ID", "")]
    with contextlib.suppress(OSError):  # so is a pid, but not with the same boot and start time
        status = Path(f"/proc/{os.getppid()}/stat").read_bytes().rpartition(b")")[2].split()
        launcher += [status[19].decode(), Path("/proc/sys/kernel/random/boot_id").read_text()]
    return hashlib.sha256(ascii(launcher).encode()).hexdigest()[:16]


def surroundings() -> Fields:
    """A library that the application hasn't imported has nothing to tell, and stays unimported."""
    fields: Fields = {}
    bindings = getattr(sys.modules.get("structlog.contextvars"), "get_contextvars", None)
    if bindings and (bound := bindings()):
        fields = bound_fields(bound)
    if current := getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None):
        span = current().get_span_context()
        if span.is_valid:
            fields[Key.TRACE_ID] = f"{span.trace_id:032x}"
            fields[Key.SPAN_ID] = f"{span.span_id:016x}"
    for variable in _RANK_VARIABLES:
        if (rank := os.environ.get(variable, "").strip()).isdecimal():
            fields[Key.RANK] = int(rank)
            break
    return fields


def bound_fields(values: Mapping[Any, object]) -> Fields:
    names = _free_names(tuple(key if type(key) is str else safe_str(key) for key in values))
    return {
        name: value if type(value) is str else json_value(value)
        for name, value in zip(names, values.values(), strict=False)
    }


@functools.lru_cache(256)
def _free_names(names: tuple[str, ...]) -> list[str]:
    return [
        f"bound_{name.replace('.', '_')}"
        if name.partition(".")[0] in _TAKEN or any(key.startswith(f"{name}.") for key in names)
        else name
        for name in names
    ]


def encodable(fields: Fields) -> Fields:
    """Spells out lone surrogates. Even escaped, one costs a whole batch, or a whole query."""
    try:
        orjson.dumps(fields)
    except TypeError:
        return {_spelt(key): _spelt(json_value(value)) for key, value in fields.items()}
    return fields


def _spelt(value: Any) -> Any:
    if isinstance(value, list):
        return [_spelt(item) for item in value]
    if isinstance(value, dict):
        return {_spelt(key): _spelt(item) for key, item in value.items()}
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def json_value(value: object, depth: int = 6) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if depth and isinstance(value, list | tuple):
        return [json_value(item, depth - 1) for item in value]
    if depth and isinstance(value, dict):
        return {
            key if isinstance(key, str) else safe_repr(key): json_value(item, depth - 1)
            for key, item in value.items()
        }
    return safe_repr(value)


def safe_repr(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def safe_str(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"
