"""From a probed value to its record, or to the reason that it has none."""

import collections
import contextlib
import functools
import importlib
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, Final, NamedTuple

from d2s_logging._core.code import Site, site_of
from d2s_logging._core.context import safe_str
from d2s_logging._core.runtime import emit, runtime
from d2s_logging._engines.kit.places import caller, frames, is_user_file
from d2s_logging._model.events import ALWAYS, LEVELS, Event
from d2s_logging._model.fields import Fields, Key

NOT_NUMBERS: Final = "Pass a dense tensor or array of numbers first, and then the label."
NOT_SAVED: Final = "A saved model can't call Python, so probe the model before you save it."
_UNREADABLE: Final = "Probe a dense tensor that holds data, outside transforms such as vmap."
_SILENT: Final = (
    "Call the model inside the block. If it is compiled, make its first call there, "
    "or use `d2s run --eager`."
)

# Each of these modules has `owns(value)`, `read(tensor)`, `is_tracing()`, `trace(value, probe)`,
# `locate()` and `unwatched(step)`.
_FRAMEWORKS: Final = {"paddle": ".in_paddle", "torch": ".in_torch", "tensorflow": ".in_tensorflow"}

entries: Final[set[CodeType]] = set()
"""The code of the functions that a compiled program calls."""

_open_scopes: Final[collections.Counter[str]] = collections.Counter()
_traced_at: Final[dict[str, Site]] = {}
_heard: Final[set[str]] = set()
_told: Final[set[tuple[str, str, str]]] = set()


class Probe(NamedTuple):
    label: str
    scope: str  # the model of a `probe_layers` block, or empty
    site: Site
    engine: str | None = None  # whose graph holds it


class Reading(NamedTuple):
    elements: Any  # whatever `numpy.asarray` takes
    dtype: str | None = None  # where the elements' own is a stand-in
    device: str | None = "cpu"


class Visit:
    """One call of a probe. SOT replays the call when the user's line is no longer on its stack."""

    probe: Probe | None = None


class Refused(Exception):
    """Takes the cause, then the way out."""


def tap(value: Any, label: str, scope: str, visit: Visit) -> None:
    """Record a value now, or add that step to the graph that is being traced."""
    try:
        names = [own for name, own in _FRAMEWORKS.items() if sys.modules.get(name)]
        frameworks = [importlib.import_module(name, __package__) for name in names]
        step = functools.partial(_take, value, label, scope, visit, frameworks)
        for framework in frameworks:
            step = functools.partial(framework.unwatched, step)
        step()
    except Exception as error:
        complain(visit.probe or Probe(label, scope, caller()), error)


def _take(value: Any, label: str, scope: str, visit: Visit, frameworks: list[Any]) -> None:
    owners = [framework for framework in frameworks if framework.owns(value)]
    tracer = next((framework for framework in owners or frameworks if framework.is_tracing()), None)
    if visit.probe is None:
        site, engine = tracer.locate() if tracer else (_eager_site(label), None)
        visit.probe = Probe(label, scope, site, engine)
        if tracer:
            _traced_at[label] = site
    with guarded(visit.probe):
        if tracer:
            tracer.trace(value if owners else _as_array(value), visit.probe)
        else:
            record(visit.probe, owners[0].read(value) if owners else Reading(_as_array(value)))


def _eager_site(label: str) -> Site:
    """SOT runs small graphs eagerly, in rewritten code (`#f_1a2b3`) whose line numbers are off."""
    for frame in frames():
        if is_user_file((code := frame.f_code).co_filename):
            if code.co_name.startswith(("#", "$")):
                from d2s_logging._engines.paddle_sot import lines

                return _traced_at.get(label) or lines.caller()
            return site_of(code, frame.f_lineno)
    return Site()


def _as_array(value: Any) -> Any:
    import numpy as np

    # NumPy would call into any other object, and take a string as an array of text.
    if not isinstance(value, np.ndarray | np.generic | int | float | complex):
        raise Refused(f"its value is of type {type(value).__name__}", NOT_NUMBERS)
    return np.asarray(value)


def is_live(probe: Probe) -> bool:
    """A graph keeps its probes after `shutdown()`, and after a `probe_layers` block."""
    return runtime.active and (not probe.scope or _open_scopes[probe.scope] > 0)


def record(probe: Probe, reading: Reading) -> None:
    from d2s_logging._engines.probes.figures import figures

    fields = _identity(probe) | figures(reading.elements, reading.dtype)
    if reading.device:
        fields[Key.PROBE_DEVICE] = reading.device
    _heard.add(probe.scope)
    emit(Event.PROBED, fields)


@contextlib.contextmanager
def guarded(probe: Probe) -> Iterator[None]:
    """An exception would end the user's call, even from a graph's callback."""
    try:
        yield
    except Exception as error:
        complain(probe, error)


def complain(probe: Probe, error: Exception, subject: str = "probe") -> None:
    """Say once why a probe gives no record. Like its records, this shows at any verbosity."""
    if isinstance(error, Refused):
        cause, hint = error.args
    else:
        cause, hint = f"{type(error).__name__}: {safe_str(error)}", _UNREADABLE
    _heard.add(probe.scope)
    if runtime.active and (told := (runtime.emitter.run, probe.label, hint)) not in _told:
        _told.add(told)
        fields = {Key.HOOK: f"{subject} {probe.label}", Key.REASON_TEXT: cause, Key.HINT: hint}
        emit(Event.DEGRADED, _identity(probe) | fields, verbosity=ALWAYS, level=LEVELS[0])


@contextlib.contextmanager
def open_scope(model: object) -> Iterator[str]:
    """A model has the same scope each time, so a graph from an earlier block records again."""
    scope = f"{id(model):x}"
    _heard.discard(scope)
    _open_scopes[scope] += 1
    try:
        yield scope
    finally:
        _open_scopes[scope] -= 1
    if scope not in _heard:
        silent = Refused("no probe of a sublayer ran", _SILENT)
        complain(Probe(type(model).__name__, "", caller()), silent, "the layers of")


def _identity(probe: Probe) -> Fields:
    engine = {Key.ENGINE: probe.engine} if probe.engine else {}
    return {Key.PROBE_LABEL: probe.label, **probe.site.fields(), **engine}
