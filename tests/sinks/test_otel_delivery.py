"""Bursts arrive whole; a failing receiver costs little time, and every loss is counted."""

import re
import threading

import pytest
from receivers import HANG, Receiver, closed_port, variables
from support import named, python, read_log

from d2s_logging._core.runtime import runtime
from d2s_logging._sinks.otel.courier import Courier, Parcel, Patience

START = """
    import d2s_logging
    from d2s_logging.translator import log
    d2s_logging.configure(verbosity=1, sinks="otel")
"""


def lost(stderr, sink="otel"):
    return sum(
        map(int, re.findall(rf"d2s\.records\.dropped {re.escape(sink)}  (\d+) lost", stderr))
    )


def test_a_burst_of_20_000_records_arrives_whole(protocol):
    with Receiver(protocol) as receiver:
        done = python(f"{START}\n    for n in range(20_000): log(1, n)", **receiver.variables)
    assert done.stderr == ""
    assert [log.body for log in receiver.logs] == [f"(Level 1) {n}" for n in range(20_000)]


def test_200_records_of_1_mib_arrive_in_chunks_within_64_mb(protocol):
    program = f"""{START}
    def peak():  # `ru_maxrss` would start from this test's own
        return int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
    d2s_logging.configure(redact="off")
    log(1, "the exporter is loaded")
    before = peak()
    for n in range(200):
        with d2s_logging.conversion("f") as c:
            c.source(f"x = {{n:011}}\\n" * 65_536)
    d2s_logging.shutdown()
    print(peak() - before)
    """
    with Receiver(protocol) as receiver:
        done = python(program, **receiver.variables)
    assert done.stderr == ""
    assert 1e6 < int(done.stdout) * 1024 < 64e6
    texts = {}
    for log in receiver.named("source.captured"):
        assert len(log.body) <= 64_000
        texts.setdefault(log.attributes["d2s.sequence"], []).append(log.body)
    assert len(texts) == 200
    assert all(
        "".join(parts) == f"x = {n:011}\n" * 65_536 for n, parts in enumerate(texts.values())
    )


# Both signals, more than the queue holds, and records in several chunks.
OVERFLOW = f"""{START}
    d2s_logging.configure(redact="off", sinks="otel,jsonl:run.jsonl")
    for n in range(100):
        with d2s_logging.conversion("f") as c:
            c.source("x = y + z\\n" * 20_000)
"""


def check_all_counted(done):
    assert (lost(done.stderr), lost(done.stderr, "otel (spans)")) == (200, 100)
    assert len(done.stderr.splitlines()) == 4  # a cause and a count for each
    assert {
        record["d2s.dropped.sink"]: record["d2s.dropped.count"]
        for record in named(read_log("run.jsonl"), "records.dropped")
    } == {"otel": 200, "otel (spans)": 100}


@pytest.mark.parametrize("answer", [HANG, 429, 503, 401])
def test_a_failing_receiver_has_every_loss_counted(protocol, answer):
    with Receiver(protocol, lambda payload: answer) as receiver:
        check_all_counted(python(OVERFLOW, **receiver.variables))


def test_a_receiver_that_is_down_has_every_loss_counted(protocol):
    with closed_port() as port:
        check_all_counted(python(OVERFLOW, **variables(protocol, port)))


def test_the_waits_for_failing_receivers_add_up_to_less_than_2_seconds(monkeypatch):
    """On a clock that only the waits move."""
    waits, release = [], threading.Event()

    class Hanging:
        def export(self, batch):
            release.wait()

    patience = Patience()
    couriers = [Courier(name, Hanging(), patience) for name in ("logs", "spans")]
    monkeypatch.setattr("time.monotonic", lambda: sum(waits))
    for courier in couriers:
        courier._sent.wait = waits.append
    for courier in couriers * 2:
        for _ in range(50):
            courier.put(Parcel("record", 1_000_000))
        courier.flush()
    release.set()
    assert [loss.records for loss in runtime.losses.take()] == [100, 100]
    assert 1 < sum(waits) < 2


def test_a_record_that_the_receiver_refuses_does_not_cost_its_batch(protocol):
    program = f"{START}\n    for n in range(1000): log(1, 'poison' if n % 400 == 7 else n)"
    with Receiver(protocol, lambda payload: 400 if b"poison" in payload else 200) as receiver:
        done = python(program, **receiver.variables)
    assert (len(receiver.named("message")), lost(done.stderr)) == (997, 3)


def test_a_batch_that_is_too_large_is_sent_again_in_parts():
    with Receiver(answer=lambda payload: 413 if len(payload) > 20_000 else 200) as receiver:
        done = python(f"{START}\n    for n in range(1000): log(1, n)", **receiver.variables)
    assert (len(receiver.logs), done.stderr) == (1000, "")


def test_values_that_protobuf_can_not_hold_are_spelt_out(receiver):
    program = f"""{START}
    log(1, "lone \\udc80", extra={{"huge": 2**70, "odd": {{1: float("nan")}}, "key\\ud800": None}})
    """
    assert python(program, **receiver.variables).stderr == ""
    [log] = receiver.logs
    assert log.body == "(Level 1) lone \\udc80"
    assert (log.attributes["huge"], log.attributes["odd"]) == (str(2**70), '{"1":"nan"}')
    assert "key\\ud800" in log.attributes


def test_attributes_stay_within_lokis_limits_and_say_what_was_cut(receiver):
    program = f"""{START}
    from structlog.contextvars import bind_contextvars
    bind_contextvars(notes="汉" * 50_000, **{{f"item{{n}}": n for n in range(300)}})
    with d2s_logging.conversion("f"):
        raise ValueError("long " * 50_000)
    """
    python(program, status=1, **receiver.variables)
    [log], [span] = receiver.logs, receiver.spans
    assert log.attributes["d2s.redaction.withheld"] == "too_large"
    assert len(log.attributes) + len(log.resource) < 120
    assert sum(len(f"{key}{value}".encode()) for key, value in log.attributes.items()) < 60_000
    for attributes in (log.attributes, span.attributes):
        assert max(len(str(value).encode()) for value in attributes.values()) < 25_000
        kept, cut = re.fullmatch(
            r"(.*) \[cut: (\d+) more characters\]", attributes["exception.message"]
        ).groups()
        assert len(kept) + int(cut) == 250_000


def test_another_sinks_loss_and_a_late_record_reach_the_receiver(receiver):
    program = f"""
    import atexit
    atexit.register(lambda: log(1, "late"))
    {START}
    d2s_logging.configure(sinks="otel,jsonl:/dev/full")
    log(1, "early")
    """
    python(program, **receiver.variables)
    assert [log.event for log in receiver.logs] == [
        "d2s.message",
        "d2s.records.dropped",
        "d2s.message",
    ]


HANDLED = """
    import logging.config, d2s_logging
    logging.basicConfig(handlers=[d2s_logging.OTelHandler()])
    log = logging.getLogger("app").error
"""
PLUGIN = {"version": 1, "filters": {"d2s": {"()": "d2s_logging.Plugin", "sinks": "otel"}}}


@pytest.mark.parametrize(
    ("setup", "change"),
    [
        (HANDLED, "logging.basicConfig(force=True)"),
        (HANDLED, "logging.config.dictConfig({'version': 1, 'root': {'handlers': []}})"),
        (
            f"""
    import logging.config
    from d2s_logging.translator import error as log
    logging.config.dictConfig({PLUGIN})
            """,
            f"logging.config.dictConfig({str(PLUGIN).replace('otel', 'stdout')})",
        ),
    ],
    ids=["basicConfig", "dictConfig", "Plugin"],
)
def test_records_under_way_outlive_a_configuration_that_drops_their_route(receiver, setup, change):
    program = f"{setup}\n    for n in range(500): log(n)\n    {change}"
    assert python(program, **receiver.variables).stderr == ""
    assert len(receiver.logs) == 500
