"""What this adapter's hooks tell each other while Paddle runs, one thread at a time."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Final

from d2s_logging._core.conversion import Conversion, current
from d2s_logging._core.reporter import Reporter
from d2s_logging._engines.kit.changes import strings_in
from d2s_logging._engines.kit.places import definition, frames
from d2s_logging._model.reasons import Reason

ENGINE: Final = "paddle.ast"


@dataclass
class Trace:
    """A `to_static` function is being run to build its graph."""

    conversion: Conversion
    function: object
    converted: bool = False  # whether Paddle rewrote the function first
    error: BaseException | None = None  # as it was raised, before Paddle wraps it in a new one


@dataclass
class Rewrite:
    """A function is going through the passes."""

    conversion: Conversion
    passes: int = 0
    outline: list[object] | None = None
    text: str | None = None
    left_alone: dict[str, Reason] = field(default_factory=dict)


@dataclass
class Decision:
    """Paddle is deciding on a callable."""

    exempt: bool = False
    error: BaseException | None = None  # of a rewrite; Paddle swallows some


class _Running(threading.local):
    trace: Trace | None = None
    rewrite: Rewrite | None = None
    decision: Decision | None = None

    @contextlib.contextmanager
    def holding(self, name: str, value: object) -> Iterator[None]:
        before = getattr(self, name)
        setattr(self, name, value)
        try:
            yield
        finally:
            setattr(self, name, before)


running: Final = _Running()


def called_function() -> tuple[Any, Reporter]:
    """The `to_static` function that is being called, in either mode, and a reporter for it.

    For what happens outside a trace: Paddle optimises and runs a graph after it has built it.
    """
    for frame in frames():
        if frame.f_code.co_name == "_perform_call" and "self" in frame.f_locals:
            static, names = frame.f_locals["self"], frame.f_locals
            engine = "paddle.sot" if type(static).__name__.startswith("Symbolic") else ENGINE
            reporter = current(engine) or Reporter(engine, definition(static.dygraph_function))
            reporter.hide(strings_in([names.get("args"), names.get("kwargs")]))
            return static, reporter
    return None, current() or Reporter(ENGINE)
