"""An exception of the program's signal handler gets through every sink, wherever it is raised."""

import itertools
import logging
import os
import signal
import sys

import pytest
import structlog

from d2s_logging import OTelHandler, configure, conversion, shutdown, translator
from d2s_logging._core.conversion import current


class Preempted(BlockingIOError, FileNotFoundError):
    """Of the kinds that sinks catch."""


def preempt(number, frame):
    raise Preempted


def interrupted_at(step, work):
    """Whether `work` raised, after a signal came at its nth call; None if it has fewer calls.

    A lock's release is spared, since Python runs no handler between a block's end and that.
    """
    calls, sent = itertools.count(), []

    def profile(frame, event, argument):
        name = frame.f_code.co_filename
        is_ours = f"d2s_logging{os.sep}_sinks" in name or name.endswith(("streams.py", "parts.py"))
        is_call = event == "c_call" and getattr(argument, "__name__", "") not in (
            "__exit__",
            "release",
        )
        if is_call and (is_ours or frame.f_code.co_name == "emit") and next(calls) == step:
            sent.append(True)
            preempt(signal.SIGUSR1, frame)

    sys.setprofile(profile)
    try:
        work()
    except Preempted:
        return True
    finally:
        sys.setprofile(None)
    return False if sent else None


@pytest.mark.parametrize(
    "sink",
    [
        *(
            "jsonl:run.jsonl",
            "jsonl:run.jsonl?max_bytes=1&max_parts=1",
            "stderr",
            "stdout?format=json",
        ),
        *("logging", "structlog", "otel"),
    ],
)
def test_a_signal_handlers_exception_is_never_swallowed(receiver, monkeypatch, request, sink):
    for name, value in receiver.variables.items():
        monkeypatch.setenv(name, value)
    earlier = signal.signal(signal.SIGUSR1, preempt)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, earlier))
    request.addfinalizer(structlog.reset_defaults)
    handlers = [logging.FileHandler("own.log"), OTelHandler(), logging.FileHandler("root.log")]
    if sink == "logging":
        logging.getLogger("d2s").handlers = handlers[:2]
        monkeypatch.setattr(logging.root, "handlers", handlers[2:])
    configure(verbosity=1, sinks=sink)

    def work():
        with conversion("f"):
            translator.log(1, "here")

    work()
    results = (interrupted_at(step, work) for step in itertools.count())
    results = list(itertools.takewhile(lambda result: result is not None, results))
    shutdown()
    for handler in handlers:
        handler.close()
    assert len(results) > 3
    assert all(results)
    assert current() is None
