"""`RedactionFilter`, on the application's own records and on ours."""

import copy
import io
import itertools
import logging

import pytest
from support import password

from d2s_logging import RedactionFilter, configure, conversion

SECRET = password()
MODES = ["off", "secrets", "literals", "source"]


def application(*filters, layout="%(message)s"):
    logger, handler = logging.Logger("app"), logging.StreamHandler(io.StringIO())
    handler.setFormatter(logging.Formatter(layout))
    handler.filters = list(filters)
    logger.addHandler(handler)
    return logger, handler.stream.getvalue


class Settings:
    def __repr__(self):
        return f"Settings(password={SECRET!r})"


@pytest.mark.parametrize(
    ("message", "arguments", "shown"),
    [
        (f"password={SECRET}, 100%", (), "password={}, 100%"),
        ("password=%s tries=%d", (SECRET, 3), "password={} tries=3"),
        ("password=%(value)r", ({"value": SECRET},), "password='{}'"),
        ("using %s", (Settings(),), "using Settings(password='{}')"),
        (Settings(), (), "Settings(password='{}')"),
        ({"event": "login", "pwd": SECRET}, (), "{{'event': 'login', 'pwd': '{}'}}"),
        ("%d", (f"password={SECRET}",), "%d ('password={}',)"),
    ],
)
def test_a_message_and_its_arguments_are_masked(message, arguments, shown):
    record = logging.LogRecord("app", logging.INFO, "", 0, message, arguments, None)
    assert RedactionFilter().filter(record)
    assert record.getMessage() == shown.format("[REDACTED-password]")
    assert SECRET not in repr(vars(record))


def test_a_clean_record_and_the_callers_objects_are_left_as_they_are():
    record = logging.makeLogRecord({"msg": "step %d of %s", "args": (3, "train"), "lr": 0.1})
    before, given = vars(record).copy(), {"password": SECRET}
    RedactionFilter().filter(record)
    assert vars(record) == before
    application(RedactionFilter())[0].warning(given, extra={"db": given})
    assert given == {"password": SECRET}


@pytest.mark.parametrize(
    ("mode", "start", "end"),
    [
        (
            "secrets",
            "[REDACTED-key] step 3\nTraceback",
            "KeyError: 'password=[REDACTED-password]'\n",
        ),
        ("literals", "[REDACTED] step %d\n", "\nKeyError: [REDACTED]\n"),
        ("source", "[REDACTED] [REDACTED]\n", "\nKeyError: [REDACTED]\n"),
    ],
)
def test_exception_text_and_extras_are_masked(mode, start, end):
    logger, shown = application(RedactionFilter(mode), layout="%(api_key)s %(message)s")
    try:
        raise KeyError(f"password={SECRET}")
    except KeyError:
        logger.exception("step %d", 3, extra={"api_key": "walrus"})
    assert shown().startswith(start)
    assert shown().endswith(end)


def test_it_takes_patterns_and_refuses_bad_arguments_by_name():
    logger, shown = application(RedactionFilter(patterns=[r"ACME-\d+"]))
    logger.warning("order %s", "ACME-42")
    assert shown() == "order [REDACTED-pattern]\n"
    with pytest.raises(ValueError, match=r"patterns: '\(' is not a valid"):
        RedactionFilter(patterns=["("])
    with pytest.raises(ValueError, match="mode must be off, secrets, literals or source"):
        RedactionFilter("all")


def test_a_record_that_cannot_be_read_is_withheld_and_still_delivered():
    class Broken:
        def __str__(self):
            raise RuntimeError(SECRET)

    logger, shown = application(RedactionFilter())
    logger.warning("%s", Broken())
    assert shown() == "[REDACTED-error]\n"


def theirs():
    error = ValueError(f"token={SECRET}")
    given = {"msg": "'quoted' password=%s %d", "args": (SECRET, 3), "user": "trainer@corp.test"}
    return logging.makeLogRecord(given | {"exc_info": (ValueError, error, None)})


def ours():
    seen, handler = [], logging.Handler()
    handler.emit = seen.append
    logging.getLogger("d2s").addHandler(handler)
    configure(verbosity=1, redact="off", sinks=["logging"])
    with conversion("f") as c:
        c.source(f"password = '{SECRET}'\nx = 'mean'")
    return seen[0]


@pytest.mark.parametrize("make", [theirs, ours])
@pytest.mark.parametrize(
    ("looser", "stricter"), list(itertools.combinations_with_replacement(MODES, 2))
)
def test_it_is_idempotent_and_only_tightens(make, looser, stricter):
    record = make()
    late = copy.copy(record)
    RedactionFilter(stricter).filter(record)
    once = vars(record).copy()
    RedactionFilter(looser).filter(record)
    assert vars(record) == once
    assert (SECRET in repr(once)) == (stricter == "off")
    RedactionFilter(looser).filter(late)
    RedactionFilter(stricter).filter(late)
    assert late.getMessage() == record.getMessage()
