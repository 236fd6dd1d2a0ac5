"""The settings in force: call > flag > environment > `D2S_CONFIG` > dictConfig > default."""

import contextlib
import functools
import logging
import os
import re
import sys
from collections.abc import Mapping
from typing import Any, Final

from d2s_logging._events import LEVELS, LOGGER_NAME
from d2s_logging._listing import printable
from d2s_logging._redaction import Mode, Policy, redact_text
from d2s_logging._streams import write_text
from d2s_logging._values import ALL_PASSES, PARSERS, SinkSpec, number_or_text

VARIABLES: Final = {
    "verbosity": "TRANSLATOR_VERBOSITY",
    "code_level": "TRANSLATOR_CODE_LEVEL",
    "sinks": "D2S_SINKS",
    "redact": "D2S_REDACT",
    "redact_patterns": "D2S_REDACT_PATTERNS",
}

logger: Final = logging.getLogger(LOGGER_NAME)

# The layers hold parsed values. Change them through `update`.
called: Final[dict[str, Any]] = {}  # also "logs_to_stdout" and "code_to_stdout"
flagged: Final[dict[str, Any]] = {}
filed: Final[dict[str, Any]] = {}  # by `D2S_CONFIG`; also "unreadable"
configured: Final[dict[str, Any]] = {}
defaults: Final[dict[str, Any]] = {}
LAYERS: Final = (called, flagged, filed, configured, defaults)

ceiling = sys.maxsize
"""No verbosity above this can be on. It lets a disabled call return after one comparison."""

_UNREADABLE: Final = object()
_REDACTING: Final = re.compile(r"(?i)redact\s*=|=\s*(source|literals)")


def update(layer: dict[str, Any], values: Mapping[str, Any]) -> None:
    """Set a layer's values; None takes one out."""
    global ceiling
    for name, value in values.items():
        if value is None:
            layer.pop(name, None)
        else:
            layer[name] = value
    ceiling = called.get("verbosity", flagged.get("verbosity", sys.maxsize))


def reset() -> None:
    for layer in LAYERS:
        update(layer, dict.fromkeys(layer))
    _read.cache_clear()


def verbosity() -> int:
    """As it was given: it can be above 3."""
    if ceiling != sys.maxsize:
        return ceiling
    level: int | None = _lookup("verbosity")
    if level is not None:
        return level
    if logger.level:  # its own level; one inherited from the root logger doesn't count
        return max((n for n, least in LEVELS.items() if logger.level <= least), default=-1)
    return int(defaults.get("verbosity", -1))


def silenced_by_level() -> bool:
    """Whether it is the logger's own level that hides all but errors."""
    return _lookup("verbosity") is None and verbosity() < 0 < logger.level


def code_level() -> int | str:
    level: int | str = _lookup("code_level") or -1
    return level


def selects(wanted: int | str, level: int, name: str) -> bool:
    """Whether a code level picks this very pass. `all` is for the caller to decide."""
    if isinstance(wanted, int):
        return wanted == level
    return wanted != ALL_PASSES and wanted.casefold() == name.casefold()


def sinks() -> tuple[SinkSpec, ...] | None:
    """None where nothing names any."""
    specs: tuple[SinkSpec, ...] | None = _lookup("sinks")
    return filed.get("sinks", configured.get("sinks")) if specs is _UNREADABLE else specs


def policy() -> Policy:
    """Patterns add up over the layers, so that no layer can unmask what another hides."""
    mode, patterns = _lookup("redact"), _environment("redact_patterns") or ()
    if patterns is _UNREADABLE:
        mode, patterns = Mode.SOURCE, ()
    if filed.get("unreadable") or _lookup("sinks") is _UNREADABLE:  # it may have been stricter
        mode = Mode.SOURCE
    patterns += sum((layer.get("redact_patterns", ()) for layer in LAYERS), ())
    mode = {None: Mode.SECRETS, _UNREADABLE: Mode.SOURCE}.get(mode, mode)
    return Policy(mode, tuple(dict.fromkeys(patterns)))


def warn(text: str) -> None:
    """One line on stderr about our own set-up, whatever the verbosity and the sinks."""
    with contextlib.suppress(Exception):  # stderr itself can be closed or missing
        write_text(sys.stderr, f"d2s: {printable(redact_text(text, Policy()))}\n")


def _lookup(name: str) -> Any:
    for layer in (called, flagged):
        if name in layer:
            return layer[name]
    value = _environment(name)
    return filed.get(name, configured.get(name)) if value is None else value


def _environment(name: str) -> Any:
    text = os.environ.get(VARIABLES[name], "").strip()
    return _read(name, text) if text else None


@functools.lru_cache(64)  # so a bad value warns once
def _read(name: str, text: str) -> Any:
    try:
        return PARSERS[name](number_or_text(text) if name == "verbosity" else text, VARIABLES[name])
    except (TypeError, ValueError) as error:
        strict = name.startswith("redact") or (name == "sinks" and _REDACTING.search(text))
        warn(f"{error}; {'logging no source' if strict else 'ignoring it'}")
        return _UNREADABLE if strict else None
