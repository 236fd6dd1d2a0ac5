"""A real model goes through `paddle.jit.save` and `load`."""

from pathlib import Path

import pytest
from forks import forked
from support import findings, line_text, named, read_log

pytestmark = pytest.mark.engine


def test_pp_lcnet_is_exported_with_its_specs_and_no_finding():
    script = Path(__file__).with_name("paddle_export.py")
    done = forked("--sink", "stderr?format=findings", "--sink", "jsonl:log.jsonl", script)
    records = read_log("log.jsonl")
    (export,) = named(records, "model.exported")
    assert (export["code.function.name"], export["d2s.export.mode"]) == ("PPLCNet.forward", "eval")
    assert export["d2s.export.inputs"] == ["x: float32[?, 3, 32, 32]"]
    assert export["d2s.export.outputs"] == ["float32[?, 3]"]
    assert line_text(export).startswith("paddle.jit.save(")
    assert not findings(records)
    assert done.stdout.endswith("True\n")
    assert len(done.stderr.splitlines()) <= 45
