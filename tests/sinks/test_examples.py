"""The examples of integrations do what their docstrings say."""

import json
import sys

from receivers import Receiver
from support import ROOT, command, read_log


def run(name, **variables):
    return command(sys.executable, ROOT / "examples" / name, **variables)


def test_dict_config_gives_the_file_less_than_the_terminal():
    shown, filed = run("dict_config.py").stderr, read_log("d2s.jsonl")
    assert "'sales'" in shown
    assert "sales" not in str(filed)
    assert "@example.com" not in shown
    assert [record.get("d2s.pass.name") for record in filed] == [None, "DropTimesOne", None]


def test_structlog_ties_the_applications_line_to_the_conversion():
    lines = list(map(json.loads, run("structlog_pipeline.py").stdout.splitlines()))
    assert [line["event"].split()[0] for line in lines] == ["Source", "folding", "Finished"]
    assert len({(line["job"], line["d2s.conversion.id"]) for line in lines}) == 1


def test_otlp_sends_to_the_endpoint_in_the_environment(protocol):
    with Receiver(protocol) as receiver:
        done = run("otlp.py", **receiver.variables)
    assert done.stdout == done.stderr == ""
    inner, outer = receiver.spans
    assert (inner.parent_id, outer.resource["service.name"]) == (outer.span_id, "trainer")
    assert len(receiver.logs) == 4
    assert "private" not in repr(receiver.logs)


def test_otlp_prints_where_it_has_no_endpoint():
    done = run("otlp.py")
    assert done.stderr == ""
    assert done.stdout.count('"event_name"') == 4
    assert done.stdout.count('"name": "convert ') == 2
