"""Bursts arrive whole; a failing receiver costs little time, and every loss is counted."""

import re
import threading
import time
from collections import Counter
from types import SimpleNamespace

import pytest
from receivers import HANG, Receiver, closed_port, frozen_port, variables
from support import named, python, read_log

from d2s_logging._core.runtime import runtime
from d2s_logging._sinks.otel import courier
from d2s_logging._sinks.otel.clients import Client
from d2s_logging._sinks.otel.patience import Patience

pytestmark = pytest.mark.slow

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
    assert done.stderr.count("can't write to") == 2
    counts = Counter()
    for record in named(read_log("run.jsonl"), "records.dropped"):
        counts[record["d2s.dropped.sink"]] += record["d2s.dropped.count"]
    assert counts == {"otel": 200, "otel (spans)": 100}


@pytest.mark.parametrize("answer", [HANG, 503, 401])
def test_a_failing_receiver_has_every_loss_counted(protocol, answer):
    with Receiver(protocol, lambda payload: answer) as receiver:
        check_all_counted(python(OVERFLOW, OTEL_EXPORTER_OTLP_TIMEOUT="2000", **receiver.variables))


def test_a_receiver_that_is_down_has_every_loss_counted(protocol):
    with closed_port() as port:
        check_all_counted(python(OVERFLOW, **variables(protocol, port)))


def test_a_frozen_receiver_has_every_loss_counted(protocol):
    with frozen_port() as port:
        check_all_counted(python(OVERFLOW, **variables(protocol, port)))


def test_the_waits_for_failing_receivers_add_up_to_less_than_2_seconds(monkeypatch, tmp_path):
    """On a clock that only the waits move. Each `Patience` stands for one process of a run."""
    waits, release = [], threading.Event()
    hanging = SimpleNamespace(export=lambda batch: release.wait())
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(courier, "time", SimpleNamespace(monotonic=lambda: sum(waits)))
    for patience in (Patience(), Patience()):
        couriers = [courier.Courier(name, Client(hanging), patience) for name in ("logs", "spans")]
        for one in couriers * 2:
            one._sent.wait = waits.append
            for _ in range(50):
                one.put(courier.Parcel("record", 1_000_000))
            one.flush()
    assert [loss.records for loss in runtime.losses.take()] == [200, 200]
    assert 1 < sum(waits) < 2
    release.set()


def test_workers_share_one_wait_for_a_receiver_that_is_down(tmp_path):
    program = f"""{START}
    import multiprocessing, os
    from d2s_logging._sinks.otel.patience import Patience
    def work(n):
        patient = Patience().left > 0
        log(1, n)
        return patient
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        print(pool.map(work, range(3), 1))
    log(1, "parent")
    """
    with closed_port() as port:
        done = python(program, TMPDIR=str(tmp_path), **variables("http/protobuf", port))
    assert (done.stdout, lost(done.stderr)) == ("[True, False, False]\n", 4)
    assert not list(tmp_path.glob("d2s-*"))


FORTY = f"{START}\n    for n in range(40): log(1, n)"


def test_a_slow_receiver_gets_everything(protocol):
    with Receiver(protocol, lambda payload: time.sleep(2) or 200) as receiver:
        assert python(FORTY, **receiver.variables).stderr == ""
    assert len(receiver.logs) == 40


def test_no_http_connection_outlives_its_request():
    program = f"""{START}
    import glob, os, stat
    from d2s_logging._core.runtime import runtime
    for n in range(3):
        log(1, n)
        runtime.flush()
        descriptors = filter(os.path.exists, glob.glob("/proc/self/fd/[3-9]*"))
        assert not any(stat.S_ISSOCK(os.stat(path).st_mode) for path in descriptors)
    """
    with Receiver() as receiver:
        assert python(program, **receiver.variables).stderr == ""
    assert len(receiver.logs) == 3


def test_what_a_partial_success_rejects_is_counted_and_not_sent_again(protocol):
    program = f"{FORTY}\n    with d2s_logging.conversion('f'): pass"
    with Receiver(protocol, rejects=2) as receiver:
        told = python(program, **receiver.variables).stderr
    assert "the receiver rejected them: too old" in told
    assert lost(told) + len(receiver.logs) - len(receiver.named("records.dropped")) == 41
    assert (lost(told, "otel (spans)"), receiver.spans) == (1, [])


@pytest.mark.parametrize(
    ("protocol", "status", "delay"),
    [
        *(("http/protobuf", status, None) for status in (301, 307, 400, 500)),
        ("http/protobuf", 503, "Fri, 31 Dec 2100 23:59:59 GMT"),
        ("grpc", 400, None),
        ("grpc", 429, None),
        ("grpc", 429, 30),
    ],
)
def test_nothing_is_sent_again_without_leave(protocol, status, delay):
    seen = []
    with Receiver(protocol, lambda payload: seen.append(payload) or status, delay) as receiver:
        assert lost(python(FORTY, **receiver.variables).stderr) == 40
    assert b"".join(seen).count(b"(Level 1) 0") == 1
    assert len(seen) == 1 or not delay


@pytest.mark.parametrize(("status", "delay"), [(429, 2), (503, None)])
def test_a_receiver_that_is_busy_once_gets_everything_after_its_delay(protocol, status, delay):
    times = []

    def answer(payload):
        times.append(time.monotonic())
        return 200 if len(times) > 1 else status

    with Receiver(protocol, answer, delay) as receiver:
        assert python(FORTY, **receiver.variables).stderr == ""
    assert len(receiver.logs) == 40
    assert times[1] - times[0] >= (delay or 0.1)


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
