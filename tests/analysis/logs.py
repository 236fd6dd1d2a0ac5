"""Logs written by hand from the schema, and the commands that read them."""

import itertools
import json

from click.testing import CliRunner

from d2s_logging._app.cli import main
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Key

FILE = "/srv/app/model.py"
SOURCE = """\
def forward(self, x):
    y = helper(x)  # the first step
    if y.sum() > 0:
        return len(y)
    return y
"""
AFTER_IF = """\
def forward(self, x):
    y = helper(x)
    if _jst.cond(y.sum() > 0):
        return len(y)
    return y
"""
AFTER_CALL = AFTER_IF.replace("helper(x)", "_jst.call(helper)(x)")

_sequence = itertools.count(1)


def record(event, **fields):
    """Keywords are the names in `Key`; None leaves a key out."""
    defaults = {
        "timestamp": "2026-03-01T10:00:01.000000Z",
        "level": "INFO",
        "message": "",
        "schema": 1,
        "run": "run-a",
        "sequence": next(_sequence),
        "pid": 7,
        "verbosity": 2,
        "engine": "paddle.ast",
        "conversion": "c1",
        "function": "Net.forward",
        "file": FILE,
        "line": 10,
    }
    named = {"event": str(event)} | defaults | fields
    return {getattr(Key, name.upper()): value for name, value in named.items() if value is not None}


def a_pass(level, name, code=None):
    step = {"pass_level": level, "pass_name": name, "pass_changed": code is not None}
    yield record(Event.PASS, duration=float(level), **step)
    if code is not None:
        yield record(Event.TRANSFORMED, code=code, code_language="python", **step)


def a_break(**fields):
    return record(Event.BREAK, **{"line": 12, "reason": "data_dependent_branch"} | fields)


def a_run(**shared):
    """`Net.forward` takes 100 ms, of which its callee `helper` takes 30."""
    helper = {"function": "helper", "conversion": "c2", "parent": "c1", "line": 3}
    change = {"change_subject": "argument x", "change_aspect": "shape", "change_before": "[3]"}
    records = [
        record(Event.SOURCE, code=SOURCE),
        *a_pass(1, "Return"),
        *a_pass(2, "IfElse", AFTER_IF),
        *a_pass(3, "Call", AFTER_CALL),
        record(Event.CONVERTED, callee="helper", line=11),
        record(Event.SOURCE, code="def helper(x):\n    return np.tanh(x)\n", **helper),
        record(Event.SKIPPED, callee="np.tanh", reason="library", **helper | {"line": 4}),
        record(Event.FINISHED, duration=30.0, timestamp="2026-03-01T10:00:01.080000Z", **helper),
        record(Event.SKIPPED, callee="len", reason="builtin", line=13),
        record(Event.RECOMPILED, reason="shape_changed", change_after="[5]", line=40, **change),
        a_break(reason_text="the condition is a tensor"),
        record(Event.GRAPH, op_count=12),
        record(Event.FINISHED, duration=100.0, timestamp="2026-03-01T10:00:01.100000Z"),
        a_break(repeats=4),
    ]
    return [fields | {getattr(Key, k.upper()): v for k, v in shared.items()} for fields in records]


def as_bytes(records):
    return b"".join(json.dumps(fields).encode() + b"\n" for fields in records)


def write(path, records):
    path.write_bytes(as_bytes(records))
    return path


def d2s(*arguments, status=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result.output


def shown(*arguments, **options):
    return json.loads(d2s("show", "--json", *arguments, **options))


def run_of(tmp_path, records, *arguments):
    """The JSON of the only run."""
    (run,) = shown(write(tmp_path / "run.jsonl", records), *arguments)["runs"]
    return run
