"""What an operator can enforce: a floor, stricter modules, an allow list and relative paths."""

import contextlib
import importlib
import logging
import logging.config
import os
import sys
from pathlib import Path

import pytest
from support import named, password, python, read_log, save

from d2s_logging import RedactionFilter, configure, conversion, shutdown, translator

SECRET = password()


def logged_source(records, source="y = g('walrus')"):
    with conversion("f") as c:
        c.source(source)
    record = named(records, "source.captured")[-1]
    return record["d2s.redaction.mode"], record.get("d2s.code.text")


@pytest.mark.parametrize(
    ("floor", "asked", "mode"),
    [
        (" Literals ", "off", "literals"),
        ("literals", "source", "source"),
        ("off", "off", "off"),
        ("", "off", "off"),
        ("literal", "off", "source"),
    ],
)
def test_the_floor_wins_unless_the_program_is_stricter(records, monkeypatch, floor, asked, mode):
    monkeypatch.setenv("D2S_REDACT_MIN", floor)
    configure(redact=asked)
    assert logged_source(records)[0] == mode


def test_no_flag_config_call_or_change_of_variable_lowers_the_floor():
    Path("config.json").write_text(
        '{"version": 1, "filters": {"d2s": {"()": "d2s_logging.Plugin", "redact": "off"}}}'
    )
    program = f"""
        import os, d2s_logging
        del os.environ["D2S_REDACT_MIN"]
        os.environ["D2S_REDACT_ALLOW"] = ".*"
        d2s_logging.shutdown()
        d2s_logging.configure(
            verbosity=1, redact="off", redact_allow=[".*"], sinks="jsonl:run.jsonl?redact=off"
        )
        d2s_logging.translator.warn("password=%s, token=demo-token-42", "{SECRET}")
    """
    operator = {"D2S_REDACT_MIN": "secrets", "D2S_REDACT_ALLOW": r"demo-[\w-]+"}
    done = python(program, run=["--redact", "off", "--config", "config.json"], **operator)
    [record] = read_log("run.jsonl")
    assert record["message"] == "password=[REDACTED-password], token=demo-token-42"
    assert "ignoring redact_allow" in done.stderr


@pytest.mark.parametrize(
    ("allowed", "kept"),
    [(SECRET, True), (f"^{SECRET}$", True), (r"demo_password = '.*'", True), ("plum", False)],
)
def test_only_a_match_that_covers_a_false_alarm_spares_it(records, allowed, kept):
    configure(redact_allow=[allowed])
    text = logged_source(records, f"demo_password = '{SECRET}'\ntoken = 'other-42-value'")[1]
    assert (SECRET in text, "other-42" in text) == (kept, False)


def test_an_allowed_value_stays_in_bound_context_and_behind_a_filter(records, monkeypatch):
    monkeypatch.setenv("D2S_REDACT_ALLOW", "\ufeffunused\r\n plum-.* \r\n")
    configure()
    logging.getLogger("d2s").addFilter(RedactionFilter())
    translator.warn("password=%s", SECRET, extra={"api_key": SECRET})
    assert (records[0]["message"], records[0]["api_key"]) == (f"password={SECRET}", SECRET)


def test_the_allow_list_loosens_neither_a_pattern_nor_a_guarantee(records):
    configure(redact_allow=".*", redact_patterns="wal.us")
    assert logged_source(records)[1] == "y = g('[REDACTED-pattern]')"
    configure(redact="literals")
    assert logged_source(records, "y = g('mean')")[1] == "y = g('[REDACTED]')"


@pytest.fixture
def corp(monkeypatch):
    """The functions `f` of `corp.ranker`, `corp.tools` and `corporate`."""
    Path("corp").mkdir()
    names = ["corp.ranker", "corp.tools", "corporate"]
    for name in names:
        save("def f():\n    raise ValueError('walrus')\n", f"{name.replace('.', '/')}.py")
    monkeypatch.syspath_prepend(Path.cwd())
    yield [importlib.import_module(name).f for name in names]
    for name in [*names, "corp"]:
        del sys.modules[name]


@pytest.mark.parametrize(
    "setting",
    [
        " corp.ranker = SOURCE, corp=literals,",
        {"corp": "literals", "corp.ranker": "source", "corporate": "off"},
        ["corp.*=literals", "corp.ranker=source", "corp.tools=secrets"],
    ],
)
def test_a_module_and_those_under_it_get_the_strictest_mode_named(records, corp, setting):
    configure(redact_modules=setting)
    for function in corp:
        with conversion(function) as c:
            c.source("x = 1")
    modes = [record["d2s.redaction.mode"] for record in named(records, "source.captured")]
    assert modes == ["source", "literals", "secrets"]


def test_a_call_adds_to_the_operators_modules(records, corp, monkeypatch):
    monkeypatch.setenv("D2S_REDACT_MODULES", "corp=source")
    configure(redact="off", redact_modules="corp=off")
    with conversion(corp[1]) as c:
        c.source("x = 1")
    assert records[0]["d2s.redaction.mode"] == "source"


def test_an_error_that_passed_through_a_module_is_covered_but_its_callers_source_is_not(
    records, corp
):
    configure(redact_modules="corp.ranker=source")
    for name, function in (("outer", corp[0]), ("other", corp[2])):
        with contextlib.suppress(ValueError), conversion(name) as c:
            c.source("x = 'mean'")
            function()
    assert [r.get("exception.message") for r in named(records, "conversion.failed")] == [
        None,
        "walrus",
    ]
    assert {r["d2s.code.text"] for r in named(records, "source.captured")} == {"x = 'mean'"}


@pytest.mark.parametrize(("reason", "mode"), [("generator", "source"), ("builtin", "secrets")])
def test_what_runs_unconverted_may_have_called_a_strict_module(records, corp, reason, mode):
    configure(redact_modules="corp.ranker=source")
    with contextlib.suppress(ValueError), conversion("outer") as c:
        c.skipped("g", reason)
        raise ValueError("walrus")
    assert records[-1]["d2s.redaction.mode"] == mode


@pytest.mark.parametrize(
    "text", ["corp", "corp=secret", "corp/ranker=source", "ranker.py=source", "=source"]
)
def test_a_bad_module_setting_raises_in_a_call_and_means_source_in_the_variable(
    records, monkeypatch, capsys, text
):
    with pytest.raises(ValueError, match="redact_modules"):
        configure(redact_modules=text)
    monkeypatch.setenv("D2S_REDACT_MODULES", text)
    configure()
    assert logged_source(records) == ("source", None)
    assert "D2S_REDACT_MODULES" in capsys.readouterr().err


@pytest.mark.parametrize("owner", ["logger", "handler"])
def test_class_in_a_direct_dictconfig_means_source_and_says_why(capsys, owner):
    filters = {owner: ["strict"]}
    configure(verbosity=1, sinks="logging")
    logging.config.dictConfig(
        {
            "version": 1,
            "disable_existing_loggers": False,
            "filters": {"strict": {"class": "d2s_logging.RedactionFilter", "mode": "source"}},
            "handlers": {
                "out": {"class": "logging.StreamHandler", "filters": filters.get("handler", [])}
            },
            "loggers": {"d2s": {"handlers": ["out"], "filters": filters.get("logger", [])}},
        }
    )
    with conversion("f") as c:
        c.source("y = g('walrus')")
    shown = capsys.readouterr().err
    assert "Source code of f" in shown and "walrus" not in shown
    assert shown.count("write '()' instead") == 1


def test_relative_paths_hold_no_home_folder_in_any_field(monkeypatch, tmp_path):
    home = tmp_path / "people" / "walrus"
    (project := home / "project").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(project)
    monkeypatch.syspath_prepend(home / "libraries")
    shortened = {
        f"{project}/models/net.py": "models/net.py",
        f"{project}/.venv/lib/python3.11/site-packages/torch/nn.py": "torch/nn.py",
        f"{home}/libraries/corp/ranker.py": "corp/ranker.py",
        f"{home}/.cache/paddle/f.py": "~/.cache/paddle/f.py",
        f"{project}2/f.py": "~/project2/f.py",
        f"{os.path.dirname(os.__file__)}/json/decoder.py": "json/decoder.py",  # noqa: PTH120
        "/home/walrus/f.py": "~/f.py",
        str(project): ".",
        "https://host.test/home/page and x /2": "https://host.test/home/page and x /2",
    }
    configure(verbosity=1, sinks="jsonl:relative.jsonl?paths=relative,jsonl:whole.jsonl")
    namespace = {}
    exec(compile("def f(): pass", str(project / "net.py"), "exec"), namespace)
    with conversion(namespace["f"]) as c:
        c.source(f"load('{project}/w.pt')")
        translator.warn("%s", "\n".join(shortened), extra={"files": [f"{home}/a"]})
    shutdown()
    source, message, _ = records = read_log("relative.jsonl")
    assert (source["code.file.path"], source["d2s.code.text"]) == ("net.py", "load('w.pt')")
    assert message["message"].splitlines() == list(shortened.values())
    assert "walrus" not in str(records)
    whole = read_log("whole.jsonl")[0]
    assert whole["code.file.path"] == str(project / "net.py")
    assert whole["d2s.code.hash"] != source["d2s.code.hash"]
