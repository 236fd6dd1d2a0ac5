"""One runtime owns the state, and nothing in it outlives its use or leaks by default."""

import dataclasses
import logging
import signal
import time
import warnings

import numpy as np
import pytest
from support import named, password, read_log

import d2s_logging
from d2s_logging import conversion
from d2s_logging._core.conversion import current
from d2s_logging._core.reporter import Reporter
from d2s_logging._core.runtime import emit, runtime
from d2s_logging._model.events import Event
from d2s_logging._model.reasons import Reason
from d2s_logging._trap import suppress


def test_an_undeclared_key_is_withheld_and_in_tests_raises(records, monkeypatch):
    with pytest.raises(KeyError, match=r"d2s\.new"):
        emit(Event.FINISHED, {"d2s.new": password()})
    monkeypatch.delenv("_D2S_STRICT")
    emit(Event.FINISHED, {"d2s.new": password()})
    assert password() not in str(records)
    assert records[0]["d2s.redaction.withheld"] == "undeclared"


def test_a_misspelt_setting_or_event_raises():
    with pytest.raises(KeyError, match="verbosty"):
        runtime.settings.update(runtime.settings.api, {"verbosty": 1})
    with pytest.raises(ValueError, match="graph_break"):
        Event("d2s.graph_break")


def test_a_conversion_nests_under_the_one_that_runs_when_it_is_entered(records):
    with conversion("maker"):
        later = conversion("later")
    with later:
        pass
    assert current() is None
    assert [record.get("d2s.conversion.parent_id") for record in records] == [None, None]


def test_blocks_that_end_out_of_order_leave_none_running(records):
    first, second = conversion("a").__enter__(), conversion("b").__enter__()
    first.__exit__(None, None, None)
    assert current().site.function == "b"
    second.__exit__(None, None, None)
    assert current() is None


def test_each_failure_is_logged_whatever_its_equality_does(records):
    @dataclasses.dataclass
    class BadShape(Exception):
        shape: object

    with conversion("outer"):
        for shape in np.array([1, 2]), np.array([1, 3]), 3, 3:
            with pytest.raises(BadShape), conversion("inner"):
                raise BadShape(shape)
    assert len(named(records, "conversion.failed")) == 4


def test_a_once_only_warning_still_shows_once(records):
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        for _ in range(3):
            warnings.warn("old", stacklevel=1)
            with conversion("f") as c:
                c.source(r"x = '\d'")
                c.transformed("Fold", "x = 1")
    assert [str(warning.message) for warning in shown] == ["old"]


def test_a_filter_that_edits_the_message_and_adds_an_attribute_keeps_both(caplog):
    def tag(record):
        record.msg, record.job = f"[job] {record.msg}", 7
        return True

    logging.getLogger("d2s").addFilter(tag)
    d2s_logging.configure(verbosity=1, sinks="logging")
    with conversion("f"):
        d2s_logging.translator.warn("hello")
    assert [(r.getMessage()[:11], r.job) for r in caplog.records] == [
        ("[job] hello", 7),
        ("[job] Finis", 7),
    ]


@pytest.mark.parametrize("kind", [TypeError, AssertionError])
def test_a_switch_that_is_no_boolean_raises_what_we_and_paddle_do(kind):
    with pytest.raises(kind):
        d2s_logging.set_verbosity(1, also_to_stdout="yes")


def test_a_credential_that_is_filled_in_later_is_masked(records, monkeypatch):
    for value in ("", password()):
        monkeypatch.setenv("HUB_API_TOKEN", value)
        d2s_logging.translator.warn("could not use %s", value)
    assert password() not in str(records)


def test_counts_are_written_without_waiting_for_the_exit():
    d2s_logging.configure(verbosity=1, sinks="jsonl:log")
    for _ in range(5):
        Reporter("mine").report(Event.BREAK, reason=Reason.OTHER)
    for _ in range(300):
        if len(read_log("log")) == 2:
            break
        time.sleep(0.1)
    assert [record.get("d2s.repeat.count") for record in read_log("log")] == [None, 4]


def test_each_log_has_the_start_and_the_end_of_an_adapters_run_and_no_other_has():
    for log, engine in ("a", "mine"), ("b", "mine"), ("c", None):
        d2s_logging.configure(verbosity=1, sinks=f"jsonl:{log}")
        Reporter(engine, by_adapter=bool(engine)).converted("f")
    d2s_logging.shutdown()
    events = [[r["otel.event.name"][4:] for r in read_log(log, whole=True)] for log in "abc"]
    assert events[:2] == [["run.started", "callable.converted", "run.finished"]] * 2
    assert events[2] == ["callable.converted"]


@pytest.mark.parametrize("stays", [True, False])
def test_the_trap_lets_a_signal_handlers_exception_through(stays):
    def preempt(number, frame):
        if stays:
            del number, frame
        else:
            signal.signal(signal.SIGUSR1, before)
        raise TimeoutError

    before = signal.signal(signal.SIGUSR1, preempt)
    try:
        with suppress(OSError):
            raise TimeoutError
        with pytest.raises(TimeoutError), suppress(OSError):
            signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)
