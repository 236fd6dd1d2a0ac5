"""Redaction of our own records: patterns, stricter sinks, the count, and text that is withheld."""

import re

import pytest
import structlog
from support import named, password, read_log

from d2s_logging import configure, conversion, redact, shutdown, translator
from d2s_logging._redaction import masking

SECRET = password()
SOURCE = f"def f(x):\n    password = '{SECRET}'\n    return g(x, 'mean')  # by trainer@corp.test\n"


def convert(source=SOURCE):
    with conversion("f") as c:
        c.source(source)


@pytest.mark.parametrize(("mode", "count"), [("off", 0), ("secrets", 2), ("literals", 3)])
def test_the_count_is_of_what_was_masked(records, mode, count):
    configure(redact=mode)
    convert()
    source, finished = records
    assert (source["d2s.redaction.mode"], source["d2s.redaction.count"]) == (mode, count)
    assert source["d2s.code.text"].count("[REDACTED") == count
    assert finished["d2s.redaction.count"] == 0


def test_bound_context_is_masked_by_its_names_and_by_its_values(records):
    context = {"db": {"password": "walrus", "port": 5432}, "owner": ["trainer@corp.test"]}
    with structlog.contextvars.bound_contextvars(api_key=SECRET, pin=4821, epoch=3, **context):
        translator.warn("hello")
    [record] = records
    assert record["db"] == {"password": "[REDACTED-password]", "port": 5432}
    assert (record["api_key"], record["pin"]) == ("[REDACTED-key]", "[REDACTED-password]")
    assert (record["owner"], record["epoch"]) == (["[REDACTED-email]"], 3)
    assert record["d2s.redaction.count"] == 4


@pytest.mark.parametrize("patterns", [[r"ACME-\d+"], [re.compile(r"acme-\S+", re.I)], None])
def test_a_users_pattern_is_masked_in_code_and_in_names(records, monkeypatch, patterns):
    if patterns is None:
        monkeypatch.setenv("D2S_REDACT_PATTERNS", "\ufeffunused\r\n\r\n ACME-\\d+ \r\n")
    configure(redact_patterns=patterns)
    with conversion("f") as c:
        c.source("x = 'ACME-42'")
        c.converted("ACME-7")
    assert records[0]["d2s.code.text"] == "x = '[REDACTED-pattern]'"
    assert records[1]["d2s.callable.name"] == "[REDACTED-pattern]"


def test_a_pattern_that_matches_nothing_or_a_marker_does_no_harm(records):
    configure(redact_patterns=["z*", "RED[A-Z]+"])
    convert("x = '[REDACTED-key]'")
    assert records[0]["d2s.code.text"] == "x = '[REDACTED-key]'"


def test_a_bad_pattern_is_refused_by_name():
    with pytest.raises(ValueError, match=re.escape("redact_patterns: 'ACME-(' is not a valid")):
        configure(redact_patterns=["fine", "ACME-("])
    with pytest.raises(TypeError, match="redact_patterns must hold regular expressions"):
        configure(redact_patterns=[b"bytes"])


def test_a_stricter_sink_leaves_the_others_as_they_were_and_a_looser_one_gains_nothing():
    modes = ["source", "off", "literals", "secrets"]
    configure(verbosity=1, sinks=[f"jsonl:{mode}.jsonl?redact={mode}" for mode in modes])
    convert()
    shutdown()
    source, off, literals, secrets = (read_log(f"{mode}.jsonl")[0] for mode in modes)
    assert off == secrets
    assert secrets["d2s.code.text"] == redact(SOURCE)
    assert literals["d2s.code.text"] == redact(SOURCE, "literals")
    assert (source["d2s.redaction.mode"], source.get("d2s.code.text")) == ("source", None)


def test_text_over_16_mb_is_withheld_and_the_record_says_so(records):
    limit = "x" + " " * (16_000_000 - 1)
    convert(limit)
    convert(limit + "x")
    translator.warn(limit + "x")
    kept, withheld = named(records, "source.captured")
    assert "d2s.redaction.withheld" not in kept
    assert (withheld["d2s.redaction.withheld"], withheld.get("d2s.code.text")) == (
        "too_large",
        None,
    )
    assert records[-1]["message"] == redact(limit + "x") == "[REDACTED-too-large]"


def test_text_is_withheld_if_redaction_raises_and_the_program_goes_on(records, monkeypatch):
    find = masking.find_secrets

    def failing(source, *arguments, **options):
        if SECRET in source.text:
            raise RecursionError(source.text)
        return find(source, *arguments, **options)

    monkeypatch.setattr(masking, "find_secrets", failing)
    convert()
    translator.warn("got password %s", SECRET)
    assert [record.get("d2s.redaction.withheld") for record in records] == ["error", None, "error"]
    assert SECRET not in str(records)
    assert redact(SOURCE) == "[REDACTED-error]"
