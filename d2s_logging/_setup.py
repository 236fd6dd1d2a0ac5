"""Activation: turns the settings into open sinks and attached engines, and back."""

import contextlib
import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Final

from d2s_logging import (
    _config_file,
    _context,
    _engines,
    _launch,
    _losses,
    _originals,
    _redaction,
    _repeats,
    _settings,
    _workers,
)
from d2s_logging._emit import Route, Sink, flush, output
from d2s_logging._events import FINAL_LEVEL, Fields
from d2s_logging._records import Record
from d2s_logging._sinks import open_sink
from d2s_logging._sinks._application import Handlers
from d2s_logging._sinks._formats import json_fields
from d2s_logging._values import SinkSpec, parse

_STDERR: Final = SinkSpec("stderr")
_VERDICT: Final = "verdict"  # the format of the sink that `d2s run` adds beside a console
_ECHO: Final = SinkSpec("stdout", format="classic")

_lock = threading.RLock()
_open: Final[dict[SinkSpec, Route]] = {}
_listeners: Final[list[Route]] = []
_own_run: str | None = None

_file_lock = threading.RLock()  # apart from `_lock`, since the file's classes are imported under it
_file: str | None = None  # the value of `D2S_CONFIG` that was last read
_plugin_layer = _settings.configured


def configure(
    *,
    verbosity: int | None = None,
    code_level: int | str | None = None,
    sinks: str | Sequence[str] | None = None,
    redact: str | None = None,
    redact_patterns: str | Sequence[str] | None = None,
) -> None:
    """Activate logging, and attach to each engine, whether it is imported before or after.

    A setting that is left out keeps its value: from an earlier call, the environment, dictConfig
    or the default, in that order.
    """
    given = {
        "verbosity": verbosity,
        "code_level": code_level,
        "sinks": sinks,
        "redact": redact,
        "redact_patterns": redact_patterns,
    }
    activate(_settings.called, parse(given))


def set_verbosity(level: int | None = 0, also_to_stdout: bool = False) -> None:
    """Activate logging at a verbosity from -1 to 3. None hands back to the environment."""
    values = {"verbosity": None, **parse({"verbosity": level})}
    activate(_settings.called, values | {"logs_to_stdout": check_switch(also_to_stdout)})


def get_verbosity() -> int:
    """The verbosity in force, from -1 to 3."""
    return min(_settings.verbosity(), 3)


def set_code_level(level: int | str | None = FINAL_LEVEL, also_to_stdout: bool = False) -> None:
    """Activate logging of the code after a pass: its number or name, 100 for the last, or `all`.

    None hands back to the environment.
    """
    values = {"code_level": None, **parse({"code_level": level})}
    activate(_settings.called, values | {"code_to_stdout": check_switch(also_to_stdout)})


def get_code_level() -> int | str:
    """The code level in force; -1 is none."""
    return _settings.code_level()


def check_switch(value: object) -> bool | None:
    if value is not None and not isinstance(value, bool):
        raise TypeError(f"also_to_stdout must be True or False, not {type(value).__name__}")
    return value


class Plugin(logging.Filter):
    """A dictConfig filter for the `d2s` logger. It takes `configure`'s settings, and activates."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        values = parse(settings)
        for earlier in list(_settings.logger.filters):  # dictConfig never takes a filter off
            if isinstance(earlier, Plugin):
                _settings.logger.removeFilter(earlier)
        activate(_plugin_layer, dict.fromkeys(_plugin_layer) | values)
        output.prepare = _prepare  # again later: dictConfig hasn't added the handlers yet


def activate(layer: dict[str, Any], values: Mapping[str, Any]) -> None:
    with _lock:
        _settings.update(layer, values)
    _prepare(refuse=layer is _settings.flagged and _launch.flags().get("pid") == os.getpid())
    _BEQUEST.leave()
    _engines.attach()  # outside the lock: it imports, and an import can be waiting to log


def shutdown() -> None:
    """Flush and close the sinks, detach from the engines, and forget what calls have set."""
    global _file
    _engines.detach()
    with _lock:
        _flush_all()
        _close([_open.pop(spec) for spec in list(_open)])
        if output.run and os.environ.get(_context.RUN_VARIABLE) == _own_run:
            del os.environ[_context.RUN_VARIABLE]
        _settings.reset()
        _originals.forget()
        _redaction.forget()
        _losses.forget()
        output.routes, output.prepare, _file = (), _prepare, None


@contextlib.contextmanager
def capture(receive: Callable[[Fields], None]) -> Iterator[None]:
    """Give each record at verbosity 2, shaped like a JSON line, to a function; then restore all."""
    was_active, saved = _engines.is_attached(), [dict(layer) for layer in _settings.LAYERS]
    _repeats.flush()
    quiet = {"sinks": ()} if _settings.sinks() is None else {}
    _listeners.append(route := Route("capture", _Listener(receive)))
    activate(_settings.called, {"verbosity": 2, **quiet})
    try:
        yield
    finally:
        _repeats.flush()
        _listeners.remove(route)
        if not was_active:
            shutdown()
        for layer, values in zip(_settings.LAYERS, saved, strict=True):
            _settings.update(layer, dict.fromkeys(layer) | values)
        if was_active:
            activate(_settings.called, {})


class _Listener(Sink):
    def __init__(self, receive: Callable[[Fields], None]) -> None:
        self._receive = receive

    def write(self, record: Record, fields: Fields) -> None:
        self._receive(json_fields(record, fields))


def _prepare(refuse: bool = False) -> None:
    """`refuse` is for `d2s run`, whose program hasn't started yet."""
    global _file, _plugin_layer
    with _file_lock:
        name = os.environ.get(_config_file.VARIABLE, "").strip()
        if name not in ("", _file) and _plugin_layer is not _settings.filed:
            _plugin_layer = _settings.filed
            try:
                _settings.update(_settings.filed, dict.fromkeys(_settings.filed))
                _config_file.load(name)
            except ValueError as error:
                _settings.warn(str(error) if refuse else f"{error}; logging no source")
                if refuse:
                    os._exit(2)
                _settings.update(_settings.filed, {"unreadable": True})
            finally:
                _file, _plugin_layer = os.environ.get(_config_file.VARIABLE), _settings.configured
    _apply()


def _apply() -> None:
    """Make the open sinks those of the settings. Doing so twice changes nothing."""
    global _own_run
    with _lock:
        specs = _settings.sinks()
        if specs is None:
            specs = (SinkSpec("logging"),) if _settings.logger.handlers else (_STDERR,)
        if _settings.defaults.get("verdict"):
            consoles = [spec for spec in specs if spec.is_console]
            specs += tuple(spec._replace(format=_VERDICT, verbosity=None) for spec in consoles[:1])
        if _context.RUN_VARIABLE not in os.environ:
            _own_run = _context.run_id()
        output.run, output.policy = _context.run_id(), _settings.policy()
        if _open and set(specs) != _open.keys():
            output.prepare = None
            _repeats.flush()  # the new sinks have seen nothing yet
        flush(leaving := [_open.pop(spec) for spec in list(_open) if spec not in specs])
        for spec in specs:
            if spec not in _open:
                _open[spec] = _route(spec)
        names = {spec.name for spec in specs}
        routes = [_open[spec] for spec in specs if spec.name != "logging"] + _listeners
        # Last, because a handler's filter may change the record in place.
        routes += [_open[spec] for spec in specs if spec.name == "logging"] or [_OWN_HANDLERS]
        output.routes, output.prepare = tuple(routes), None
        _close(leaving)
        output.echo = None if "stdout" in names else output.echo or _route(_ECHO)
        output.alarm = output.alarm or _route(_STDERR)
        _workers.on_exit(_at_exit, early=_repeats.flush)


_OWN_HANDLERS: Final = Route("logging", Handlers(propagate=False))


def _route(spec: SinkSpec) -> Route:
    if spec.format == _VERDICT:
        from d2s_logging._verdict_sink import Verdict

        return Route("the verdict", Verdict(spec.name), mode=spec.redact)
    return Route(str(spec), open_sink(spec), spec.verbosity, spec.redact, spec.limit)


def _close(routes: Sequence[Route]) -> None:
    flush(routes)
    output.routes = tuple(route for route in output.routes if route not in routes)
    for route in routes:
        route.attempt(route.sink.close)


def _flush_all() -> None:
    _repeats.flush()
    flush([*output.routes, *output.unclosed], everything=True)


def _at_exit() -> None:
    """The settings and the sinks stay, since a later exit handler may still log."""
    _flush_all()
    _close([_open.pop(spec) for spec in list(_open) if spec.format == _VERDICT])
    logging.shutdown(_config_file.handlers)


def _state() -> tuple[Any, ...]:
    return _engines.is_attached(), output.run, _settings.called, _settings.configured


def _inherit(active: bool, run: str, called: dict[str, Any], configured: dict[str, Any]) -> None:
    """A spawned worker logs as its parent does."""
    if active:
        os.environ[_context.RUN_VARIABLE] = run
        _settings.update(_settings.configured, configured)
        activate(_settings.called, called)


_BEQUEST: Final = _workers.Bequest(_inherit, _state)


def _after_fork() -> None:
    global _lock, _file_lock
    _lock, _file_lock = threading.RLock(), threading.RLock()
    _repeats.forget()


output.prepare = _prepare  # `translator` and `conversion()` log without activation too
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
