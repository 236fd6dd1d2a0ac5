"""The table in docs/integrations.md of what survives each way of ending, cell by cell."""

import json
import re
import signal
import time

import pytest
from analysis.logs import shown
from receivers import wait_for
from support import ROOT, named, python, read_log

pytestmark = pytest.mark.slow

# It logs 5 repeats, waits until their count has arrived, logs 3 more and a message, and ends.
# The receiver holds back its answer to the last request before those, so they are still queued.
PROGRAM = """
    import os, pathlib, signal, sys, time, d2s_logging
    from d2s_logging._core.reporter import Reporter
    from d2s_logging._model.events import Event

    def repeat(times):
        for _ in range(times):
            Reporter("mine").report(Event.BREAK, fields={{"d2s.reason.kind": "other"}})

    def kill(number):
        os.kill(os.getpid(), number)
        time.sleep(60)

    d2s_logging.configure(verbosity=1, sinks="jsonl:run.jsonl,otel")
    repeat(6)
    while not pathlib.Path("counted").exists():
        time.sleep(0.01)
    repeat(3)
    d2s_logging.translator.log(1, "last")
    {}
"""
ENDINGS = {
    "The script ends, or `sys.exit`": ("sys.exit(3)", 3),
    "An exception, or Ctrl-C": ("kill(signal.SIGINT)", -signal.SIGINT),
    "SIGTERM, with a handler of yours that exits": (
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(4)); kill(signal.SIGTERM)",
        4,
    ),
    "SIGTERM, with no handler": ("kill(signal.SIGTERM)", -signal.SIGTERM),
    "SIGKILL, as when memory runs out": ("kill(signal.SIGKILL)", -signal.SIGKILL),
    "`os._exit`, or a crash in native code": ("os._exit(5)", 5),
}
PAGE = (ROOT / "docs/integrations.md").read_text(encoding="utf-8")
TABLE = re.search(r"\| The process ends by .*\n.*\n((?:\|.*\n)+)", PAGE)[1]
ROWS = [[cell.strip() for cell in row.split("|")[1:-1]] for row in TABLE.splitlines()]


def test_the_table_has_these_endings():
    assert [row[0] for row in ROWS] == list(ENDINGS)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_what_survives_is_what_the_table_says(receiver, row, tmp_path):
    counted, log = tmp_path / "counted", tmp_path / "run.jsonl"  # a request can outlive the test

    def answer(payload):
        if b"d2s.repeat.count" in payload and not counted.exists():
            counted.touch()
            wait_for(lambda: b"last" in log.read_bytes())
            time.sleep(0.3)
        return 200

    receiver.answer = answer
    ending, status = ENDINGS[row[0]]
    python(PROGRAM.format(ending), status=status, **receiver.variables)
    records = read_log("run.jsonl")
    repeats = sum(record.get("d2s.repeat.count", 0) for record in records)
    [run] = shown("run.jsonl")["runs"]
    assert row[1:] == [
        "All" if named(records, "message") else "",
        "All" if receiver.named("message") else "Those already sent",
        {8: "All", 5: "All but the last 2 s"}[repeats],
        f"`{json.dumps(run['complete'])}`",
    ]


def test_a_loss_is_written_within_seconds_though_the_job_is_then_killed():
    program = """
        import os, pathlib, signal, time, d2s_logging
        d2s_logging.configure(verbosity=1, sinks="jsonl:run.jsonl,jsonl:/dev/full")
        for n in range(900):
            d2s_logging.translator.log(1, n)
        while b"records.dropped" not in pathlib.Path("run.jsonl").read_bytes():
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGTERM)
    """
    python(program, status=-signal.SIGTERM)
    assert named(read_log("run.jsonl"), "records.dropped")[0]["d2s.dropped.count"] > 0
