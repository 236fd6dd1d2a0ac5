"""What each setting accepts, and which source of a setting wins."""

import logging
import os

import pytest
from support import named, password, read_log

import d2s_logging
from d2s_logging import translator


def test_the_default_is_errors_only_and_no_code():
    assert (d2s_logging.get_verbosity(), d2s_logging.get_code_level()) == (-1, -1)


def test_a_call_beats_the_environment_which_beats_dictconfig(monkeypatch):
    d2s_logging.Plugin(verbosity=1, code_level=1)
    assert (d2s_logging.get_verbosity(), d2s_logging.get_code_level()) == (1, 1)
    monkeypatch.setenv("TRANSLATOR_VERBOSITY", "2")
    monkeypatch.setenv("TRANSLATOR_CODE_LEVEL", "2")
    assert (d2s_logging.get_verbosity(), d2s_logging.get_code_level()) == (2, 2)
    d2s_logging.set_verbosity(0)
    d2s_logging.set_code_level()
    assert (d2s_logging.get_verbosity(), d2s_logging.get_code_level()) == (0, 100)
    d2s_logging.set_verbosity(None)
    d2s_logging.set_code_level(None)
    assert (d2s_logging.get_verbosity(), d2s_logging.get_code_level()) == (2, 2)


def test_configure_keeps_what_it_is_not_given_and_shutdown_forgets_it():
    d2s_logging.configure(verbosity=2)
    d2s_logging.configure(code_level="ALL")
    assert (d2s_logging.get_verbosity(), d2s_logging.get_code_level()) == (2, "all")
    d2s_logging.shutdown()
    assert (d2s_logging.get_verbosity(), d2s_logging.get_code_level()) == (-1, -1)


def test_a_verbosity_above_3_counts_as_3():
    d2s_logging.set_verbosity(9)
    assert d2s_logging.get_verbosity() == 3


@pytest.mark.parametrize(
    ("level", "verbosity"), [("ERROR", -1), ("WARNING", 0), ("INFO", 1), ("DEBUG", 2), (5, 3)]
)
def test_the_loggers_own_level_is_a_verbosity(level, verbosity):
    logging.getLogger("d2s").setLevel(level)
    assert d2s_logging.get_verbosity() == verbosity


def test_the_root_loggers_level_turns_nothing_on(caplog):
    caplog.set_level(logging.DEBUG)
    d2s_logging.configure()
    assert d2s_logging.get_verbosity() == -1


@pytest.mark.parametrize(
    ("setting", "value", "error"),
    [
        ("verbosity", "2", TypeError),
        ("verbosity", True, TypeError),
        ("verbosity", 1.5, TypeError),
        ("verbosity", -2, ValueError),
        ("code_level", 0, ValueError),
        ("code_level", "1.5", ValueError),
        ("code_level", [1], TypeError),
        ("sinks", "syslog", ValueError),
        ("sinks", "jsonl", ValueError),
        ("sinks", "stderr:path", ValueError),
        ("sinks", "stderr?colour=1", ValueError),
        ("sinks", "stderr?verbosity=high", ValueError),
        ("sinks", "stderr?format=xml", ValueError),
        ("sinks", [1], TypeError),
        ("redact", "some", ValueError),
        ("redact", False, TypeError),
        ("redact_patterns", ["("], ValueError),
    ],
)
def test_a_bad_value_in_a_call_raises_names_the_setting_and_changes_nothing(setting, value, error):
    with pytest.raises(error, match=setting):
        d2s_logging.configure(**{"verbosity": 2, setting: value})
    assert d2s_logging.get_verbosity() == -1


@pytest.mark.parametrize(
    ("variable", "value"),
    [("TRANSLATOR_VERBOSITY", "high"), ("TRANSLATOR_CODE_LEVEL", "?"), ("D2S_SINKS", "syslog")],
)
def test_a_bad_variable_gives_one_warning_and_the_default(monkeypatch, capsys, variable, value):
    monkeypatch.setenv(variable, value)
    for _ in range(2):
        d2s_logging.configure()
        assert (d2s_logging.get_verbosity(), d2s_logging.get_code_level()) == (-1, -1)
    translator.error("still here")
    warning, record = capsys.readouterr().err.splitlines()
    assert variable in warning
    assert "still here" in record


@pytest.mark.parametrize(("variable", "value"), [("", "secret"), ("_PATTERNS", "(")])
def test_an_unreadable_redaction_setting_means_source(monkeypatch, capsys, variable, value):
    monkeypatch.setenv(f"D2S_REDACT{variable}", value)
    d2s_logging.configure(verbosity=1)
    with d2s_logging.conversion("f") as c:
        c.source("visible = 1")
    printed = capsys.readouterr().err
    assert "visible" not in printed
    assert printed.count("D2S_REDACT") == 1


def test_case_spaces_and_empty_values_do_not_matter(monkeypatch, capsys):
    monkeypatch.setenv("TRANSLATOR_VERBOSITY", " 1\r\n")
    monkeypatch.setenv("TRANSLATOR_CODE_LEVEL", "")
    monkeypatch.setenv("D2S_REDACT", " OFF ")
    monkeypatch.setenv("D2S_SINKS", " JSONL: My Logs/Run.jsonl ? Verbosity = 1 ,, ")
    d2s_logging.configure()
    translator.log(1, f"password = {password()!r}")
    assert password() in read_log("My Logs/Run.jsonl")[0]["message"]
    assert capsys.readouterr().err == ""


def test_patterns_from_the_environment_and_a_call_both_apply(monkeypatch):
    monkeypatch.setenv("D2S_REDACT_PATTERNS", "alpha\\d\r\n\r\nbeta\\d\r\n")
    d2s_logging.configure(sinks="jsonl:log.jsonl", redact_patterns=[r"gamma\d"])
    translator.error("alpha1 beta2 gamma3 delta4")
    message = read_log("log.jsonl")[0]["message"]
    assert [word for word in message.split() if "REDACTED" not in word] == ["delta4"]


def test_a_sinks_verbosity_lowers_only_its_own():
    sinks = ["jsonl:all.jsonl", "jsonl:few.jsonl?verbosity=1"]
    d2s_logging.configure(verbosity=2, code_level=100, sinks=sinks)
    with d2s_logging.conversion("f") as c:
        c.transformed("Pass", "x = 1")
    everything, few = read_log("all.jsonl"), read_log("few.jsonl")
    assert named(everything, "pass.applied")
    assert [record["otel.event.name"] for record in few] == [
        "d2s.code.transformed",
        "d2s.conversion.finished",
    ]
    assert {record["d2s.verbosity"] for record in few} == {1}


def test_activating_twice_doubles_nothing_and_shutdown_leaves_no_trace(capsys):
    root, environment = list(logging.root.handlers), dict(os.environ)
    d2s_logging.configure(verbosity=1)
    d2s_logging.configure(verbosity=1)
    translator.log(1, "once")
    d2s_logging.shutdown()
    assert capsys.readouterr().err.count("once") == 1
    assert (logging.root.handlers, dict(os.environ)) == (root, environment)


@pytest.mark.parametrize(
    "sinks", ["stderr?redact=sorce", "stderr?redcat=source", "x?redact=source"]
)
def test_an_unreadable_sink_that_asks_for_redaction_means_source(monkeypatch, capsys, sinks):
    monkeypatch.setenv("D2S_SINKS", sinks)
    d2s_logging.configure(verbosity=1)
    with d2s_logging.conversion("f") as c:
        c.source("telltale = 1")
    printed = capsys.readouterr().err
    assert "logging no source" in printed
    assert "d2s source" in printed
    assert "telltale" not in printed
