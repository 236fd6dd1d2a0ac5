"""`RedactionProcessor` gives structlog's lines what `RedactionFilter` gives `logging`'s."""

import io
import json
import logging

import pytest
import structlog
from support import password

from d2s_logging import RedactionProcessor, configure, conversion

SECRET = password()


def application(*processors, wrapper=None):
    out = io.StringIO()
    steps = [structlog.processors.add_log_level, *processors, structlog.processors.JSONRenderer()]
    return structlog.wrap_logger(structlog.PrintLogger(out), steps, wrapper), out.getvalue


def test_the_event_its_arguments_and_its_values_are_masked_and_the_rest_stays():
    log, shown = application(RedactionProcessor(patterns=[r"ACME-\d+"]))
    given = {"password": "walrus", "port": 5432}
    log.bind(db=given).info("order %s by %s", "ACME-42", "trainer@corp.test", message=SECRET[:4])
    line = json.loads(shown())
    assert line["event"] == "order [REDACTED-pattern] by [REDACTED-email]"
    assert line["db"] == {"password": "[REDACTED-password]", "port": 5432}
    assert (line["level"], line["message"], given["password"]) == ("info", "plum", "walrus")


def test_a_clean_line_is_left_as_it_is():
    event = {"event": "step", "lr": 0.1, "tags": ["a"], "level": "info"}
    assert RedactionProcessor()(None, "info", dict(event)) == event


@pytest.mark.parametrize("wrapper", [None, structlog.stdlib.BoundLogger])
@pytest.mark.parametrize(("mode", "event"), [("literals", "got %s"), ("source", "[REDACTED]")])
def test_the_guarantees_hold_whoever_fills_in_the_arguments(wrapper, mode, event):
    log, shown = application(RedactionProcessor(mode), wrapper=wrapper)
    log.info("got %s", "walrus", customer=7391826)
    log.error(ValueError("walrus"), exc_info=KeyError("walrus"))
    first, second = map(json.loads, shown().splitlines())
    assert (first["event"], first["customer"], first["level"]) == (event, "[REDACTED]", "info")
    assert second["exception"] == "KeyError: [REDACTED]"
    assert "walrus" not in shown()


@pytest.mark.parametrize("earlier", [[], [structlog.processors.format_exc_info]])
def test_an_exception_becomes_redacted_text(earlier):
    log, shown = application(*earlier, RedactionProcessor())
    try:
        raise KeyError(f"password={SECRET}")
    except KeyError:
        log.exception("failed")
    line = json.loads(shown())
    assert line["exception"].endswith("KeyError: 'password=[REDACTED-password]'")
    assert "exc_info" not in line


def test_it_works_in_a_processor_formatter_on_the_records_of_logging_and_on_ours():
    steps = [
        RedactionProcessor("literals"),
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
    ]
    handler = logging.StreamHandler(out := io.StringIO())
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[*steps, structlog.processors.JSONRenderer()],
            foreign_pre_chain=[structlog.stdlib.ExtraAdder()],
        )
    )
    (logger := logging.Logger("app")).addHandler(handler)
    logger.warning("got %s", "walrus")
    logger.warning(["walrus"])
    logging.getLogger("d2s").addHandler(handler)
    configure(verbosity=1)
    with conversion("f") as c:
        c.source("y = g('walrus')")
    lines = [json.loads(line) for line in out.getvalue().splitlines()]
    assert (lines[0]["event"], lines[2]["d2s.code.text"]) == ("got %s", "y = g('[REDACTED]')")
    assert "walrus" not in out.getvalue()


def test_an_event_that_cannot_be_read_is_withheld_and_bad_arguments_are_refused():
    class Broken:
        def __str__(self):
            raise RuntimeError(SECRET)

    line = RedactionProcessor()(None, "info", {"event": Broken(), "value": Broken()})
    assert (line["event"], line["value"]) == ("<unprintable Broken>", "[REDACTED]")
    with pytest.raises(ValueError, match="mode must be off, secrets, literals or source"):
        RedactionProcessor("all")
