"""What a record says about where it was made: run, rank, trace and the application's context."""

import math
import os
import sys
from collections.abc import Mapping
from typing import Any, Final

from d2s_logging._events import KEYS, Fields, Key
from d2s_logging._records import STANDARD

RUN_VARIABLE: Final = "D2S_RUN_ID"
_RANK_VARIABLES: Final = ("RANK", "PADDLE_TRAINER_ID")

# A bound name is changed where it would overwrite a key or be a dotted prefix of one.
_TAKEN: Final = STANDARD | {"event"} | {key.partition(".")[0] for key in KEYS}


def new_id() -> str:
    """Not from `random`, whose state belongs to the program."""
    return os.urandom(8).hex()


def run_id() -> str:
    """Kept in the environment, so that child processes share it."""
    if not (known := os.environ.get(RUN_VARIABLE, "").strip()):
        known = os.environ[RUN_VARIABLE] = new_id()
    return known


def surroundings() -> Fields:
    """A library that the application hasn't imported has nothing to tell, and stays unimported."""
    fields: Fields = {}
    if bound := getattr(sys.modules.get("structlog.contextvars"), "get_contextvars", None):
        fields = bound_fields(bound())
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
    fields = {}
    for key, value in values.items():
        name = safe_str(key)
        fields[f"bound_{name}" if name.partition(".")[0] in _TAKEN else name] = json_value(value)
    return fields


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
