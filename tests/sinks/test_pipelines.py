"""The application's own pipelines: structlog, other formatters, and queues."""

import io
import json
import logging
import logging.handlers
import pickle
import queue
import sys

import ecs_logging
import pytest
import structlog
from pythonjsonlogger.json import JsonFormatter
from structlog.contextvars import bind_contextvars, get_contextvars, merge_contextvars
from structlog.stdlib import ExtraAdder, ProcessorFormatter
from support import command, password, read_log

from d2s_logging import Formatter, add_context, configure, conversion, translator


@pytest.fixture(autouse=True)
def _structlog_defaults():
    yield
    structlog.reset_defaults()
    structlog.contextvars.clear_contextvars()


def convert():
    with conversion("f") as c:
        c.source("x = 1")


def handle(formatter):
    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(formatter)
    logging.getLogger("d2s").addHandler(handler)
    return handler.stream


def lines(text):
    return list(map(json.loads, text.splitlines()))


def structlog_formatter():
    chain = [merge_contextvars, ExtraAdder()]
    return ProcessorFormatter(structlog.processors.JSONRenderer(), foreign_pre_chain=chain)


def flat(value, prefix=""):
    if not isinstance(value, dict):
        return {prefix[1:]: value}
    return {k: v for key, item in value.items() for k, v in flat(item, f"{prefix}.{key}").items()}


@pytest.mark.parametrize("make", [JsonFormatter, ecs_logging.StdlibFormatter, structlog_formatter])
def test_other_formatters_show_the_fields_whatever_names_are_bound(make):
    awkward = ["name", "args", "message", "event", "d2s", "code", "log", "getMessage", "_record"]
    bind_contextvars(job="nightly", user=1, **{"user.id": 2}, **dict.fromkeys(awkward, "theirs"))
    stream = handle(make())
    configure(verbosity=1)
    convert()
    source, finished = map(flat, lines(stream.getvalue()))
    assert (source["d2s.code.text"], source["job"]) == ("x = 1", "nightly")
    assert source.get("message", source.get("event")).startswith("Source code of f")
    assert (source["bound_user"], source["user.id"]) == (1, 2)
    assert {source[f"bound_{name}"] for name in awkward} == {"theirs"}
    assert finished["otel.event.name"] == "d2s.conversion.finished"


@pytest.mark.parametrize(
    "formatter", ["ecs_logging.StdlibFormatter", "pythonjsonlogger.json.JsonFormatter"]
)
def test_a_formatter_on_the_root_shows_the_pid_behind_our_filter(formatter):
    program = f"""if True:
        import logging, os, d2s_logging, {formatter.rpartition(".")[0]}
        logging.basicConfig()
        logging.root.handlers[0].setFormatter({formatter}())
        logging.root.handlers[0].addFilter(d2s_logging.RedactionFilter())
        d2s_logging.configure(sinks="logging")
        d2s_logging.translator.error(os.getpid())
    """
    [record] = map(flat, lines(command(sys.executable, "-c", program).stderr))
    assert record["process.pid"] == int(record["message"])


def test_records_survive_a_queue_and_pickling():
    bind_contextvars(unpicklable=lambda: 0)
    waiting = queue.Queue()
    logging.getLogger("d2s").addHandler(logging.handlers.QueueHandler(waiting))
    configure(verbosity=1, sinks="jsonl:run.jsonl")
    convert()
    translator.log(1, "100%% of %s", "it")
    records = pickle.loads(pickle.dumps(list(waiting.queue)))
    assert lines("\n".join(map(Formatter("json").format, records))) == read_log("run.jsonl")


@pytest.mark.parametrize("mode", ["secrets", "literals"])
def test_bound_values_reach_every_sink_redacted_despite_merge_contextvars(capsys, mode):
    bound = {"job": "nightly", "api_key": password(), "name": f"password={password()}"}
    bind_contextvars(**bound)
    structlog.configure([merge_contextvars, structlog.processors.JSONRenderer()])
    handled = handle(structlog_formatter())
    configure(verbosity=1, redact=mode, sinks="stderr,structlog,jsonl:run.jsonl")
    convert()
    for text in (*capsys.readouterr(), handled.getvalue(), str(read_log("run.jsonl"))):
        assert "inished" in text
        assert password() not in text
        assert ("nightly" in text) == (mode == "secrets")
    assert get_contextvars() == bound


def test_the_structlog_sink_follows_the_applications_processors_and_level(capsys):
    configure(verbosity=2, sinks="structlog")
    structlog.configure(
        [structlog.processors.add_log_level, structlog.processors.JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
    )
    convert()
    translator.log(2, "below their level")
    translator.warn("\x1b[2J")
    source, _, warning = lines(capsys.readouterr().out)
    assert (source["level"], source["d2s.code.text"]) == ("info", "x = 1")
    assert source["event"].startswith("Source code of f")
    assert (warning["level"], warning["event"]) == ("warning", "\\x1b[2J")


def test_structlog_over_logging_gives_a_handler_of_the_logger_each_record_once(monkeypatch):
    logger, stream = logging.getLogger("d2s"), handle(JsonFormatter())
    logger.setLevel(logging.INFO)
    monkeypatch.setattr(logger, "disabled", True)  # as a later dictConfig does
    structlog.configure(
        [structlog.stdlib.render_to_log_kwargs], logger_factory=structlog.stdlib.LoggerFactory()
    )
    configure(sinks="structlog")
    translator.log(1, "once")
    [record] = lines(stream.getvalue())
    assert (record["message"], record["otel.event.name"]) == ("(Level 1) once", "d2s.message")


def test_records_reach_the_roots_handlers_only_through_the_logging_sink(caplog):
    configure(verbosity=1, sinks="stderr")
    translator.log(1, "ours alone")
    configure(sinks="logging")
    translator.log(1, "\x1b[2J")
    assert caplog.messages == ["(Level 1) \\x1b[2J"]


def test_the_applications_record_factory_makes_each_record_once(monkeypatch):
    made = []

    def factory(*arguments):
        made.append(logging.LogRecord(*arguments))
        made[-1].team = "vision"
        return made[-1]

    monkeypatch.setattr(logging, "_logRecordFactory", factory)
    stream = handle(logging.Formatter("%(team)s %(levelname)s %(message)s"))
    configure(verbosity=3, sinks="jsonl:run.jsonl")
    translator.log(3, "password=%s", password())
    [record] = made
    assert stream.getvalue().startswith("vision TRACE (Level 3) password=[REDACTED")
    assert password() not in repr(vars(record))


def test_a_lines_timestamp_is_its_records_time_in_utc():
    record = logging.makeLogRecord({"created": 86_399.9999996})
    assert lines(Formatter("json").format(record))[0]["timestamp"] == "1970-01-02T00:00:00.000000Z"


def test_add_context_tags_logs_made_during_a_conversion(records, capsys):
    structlog.configure([add_context, structlog.processors.JSONRenderer()])
    with conversion("outer"), conversion("inner"):
        structlog.get_logger().info("inside")
    structlog.get_logger().info("outside")
    inside, outside = lines(capsys.readouterr().out)
    keys = "d2s.run.id d2s.engine d2s.conversion.id d2s.conversion.parent_id code.function.name"
    assert inside == {"event": "inside", **{key: records[0][key] for key in keys.split()}}
    assert outside == {"event": "outside"}


def test_the_formatter_takes_the_applications_records_too():
    record = logging.makeLogRecord({"name": "app", "msg": "%s\udc80", "args": (1,), "n": 2**70})
    line = json.loads(Formatter("json").format(record))
    assert (line["logger"], line["message"], line["n"]) == ("app", "1\\udc80", str(2**70))


def test_nothing_is_imported_until_it_is_used():
    program = """if True:
        import sys, d2s_logging
        d2s_logging.configure(sinks="otel,structlog")
        d2s_logging.OTelHandler()
        print(*sys.modules.keys() & {"opentelemetry", "structlog", "yaml"})
    """
    assert command(sys.executable, "-c", program).stdout == "\n"
