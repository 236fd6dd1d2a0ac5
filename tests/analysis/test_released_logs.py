"""A log that a released version wrote opens, whole, in this one. Never regenerate a sample."""

from analysis.logs import d2s, shown
from support import ROOT, read_log

from d2s_logging._model.events import Event
from d2s_logging._model.fields import Key

SAMPLE = ROOT / "tests" / "logs" / "schema-1.jsonl"


def test_the_sample_of_schema_1_has_every_event_and_is_still_valid():
    later = {Event.FROZEN, Event.EXPORTED, Event.RUN_STARTED, Event.RUN_FINISHED}
    assert {record[Key.EVENT] for record in read_log(SAMPLE)} == set(Event) - later


def test_show_reads_all_of_it():
    result = shown(SAMPLE, "--function", "step")
    (run,) = result["runs"]
    assert (result["skipped_lines"], run["records"]) == (0, 138)  # 142 lines, some of them chunks
    assert list(run["counts"].values()) == [2, 5, 2, 5, 2, 1]
    assert "x = halve(x)" in run["functions"][0]["source"]


def test_report_compare_and_scrub_read_it(tmp_path):
    d2s("report", SAMPLE, "-o", tmp_path / "report.html")
    assert "argument x: shape [3] → [5]" in (tmp_path / "report.html").read_text("utf-8")
    assert "No difference in the 1 probe" in d2s("compare", SAMPLE, SAMPLE)
    (tmp_path / "scrubbed.jsonl").write_text(d2s("scrub", SAMPLE), "utf-8")
    assert shown(tmp_path / "scrubbed.jsonl")["runs"][0]["records"] == 138
