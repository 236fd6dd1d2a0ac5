"""dictConfig, from the application or from a file."""

import json
import sys
from pathlib import Path

import pytest
from support import D2S, command, password, python, read_log, save

CONFIG = {
    "version": 1,
    "filters": {
        "d2s": {"()": "d2s_logging.Plugin", "code_level": 100},
        "strict": {"()": "d2s_logging.RedactionFilter", "mode": "literals"},
    },
    "formatters": {"json": {"()": "d2s_logging.Formatter", "output": "json"}},
    "handlers": {
        "file": {
            "class": "logging.FileHandler",
            "filename": "run.jsonl",
            "formatter": "json",
            "filters": ["strict"],
        }
    },
    "loggers": {"d2s": {"level": "INFO", "filters": ["d2s"], "handlers": ["file"]}},
}
TOML = """
version = 1
filters.d2s = { "()" = "d2s_logging.Plugin", code_level = 100 }
filters.strict = { "()" = "d2s_logging.RedactionFilter", mode = "literals" }
formatters.json = { "()" = "d2s_logging.Formatter", output = "json" }
loggers.d2s = { level = "INFO", filters = ["d2s"], handlers = ["file"] }
[handlers.file]
class = "logging.FileHandler"
filename = "run.jsonl"
formatter = "json"
filters = ["strict"]
"""
YAML = """
version: 1
filters:
  d2s: {(): d2s_logging.Plugin, code_level: 100}
  strict: {(): d2s_logging.RedactionFilter, mode: literals}
formatters:
  json: {(): d2s_logging.Formatter, output: json}
handlers:
  file: {class: logging.FileHandler, filename: run.jsonl, mode: w, formatter: json, filters: strict}
root:
loggers:
  d2s: {level: info, filters: [d2s], handlers: [file]}
"""
CONVERT = """
    import logging, logging.config, d2s_logging
    def convert():
        with d2s_logging.conversion("f") as c:
            c.source("x = 'private'")
"""
EVENTS = ["d2s.source.captured", "d2s.code.transformed", "d2s.conversion.finished"]


def events():
    assert "private" not in Path("run.jsonl").read_text()
    return [record["otel.event.name"] for record in read_log("run.jsonl")]


def test_applying_a_config_twice_doubles_nothing():
    program = f"""{CONVERT}
    for _ in range(2):
        logging.config.dictConfig({CONFIG})
    convert()
    print(len(logging.getLogger("d2s").filters))
    """
    done = python(program)
    assert (done.stdout, done.stderr, events()) == ("1\n", "", EVENTS)


@pytest.mark.parametrize(
    ("name", "text"), [("a.json", json.dumps(CONFIG)), ("a.toml", TOML), ("A.YML", YAML)]
)
@pytest.mark.parametrize("by_flag", [True, False])
def test_a_file_works_as_windows_saves_it(name, text, by_flag):
    Path(name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    options = {"run": ["--config", name]} if by_flag else {"D2S_CONFIG": name, "D2S_AUTO": "1"}
    assert python(f"{CONVERT}\n    convert()", **options).stderr == ""
    assert events() == EVENTS


def test_the_otel_handler_works_from_a_file_with_a_filter_of_its_own(receiver):
    handler = {"class": "d2s_logging.OTelHandler", "filters": ["strict"]}
    Path("a.json").write_text(json.dumps(CONFIG | {"handlers": {"file": handler}}))
    done = python(f"{CONVERT}\n    convert()", run=["--config", "a.json"], **receiver.variables)
    assert (done.stderr, [log.event for log in receiver.logs]) == ("", EVENTS)
    assert "private" not in repr(receiver.logs)


LATER = [
    "logging.config.dictConfig({'version': 1})",
    "logging.basicConfig(force=True, level=0)",
    "logging.config.dictConfig({'version': 1, 'loggers': {'d2s': {'level': 'INFO'}}})",
]


@pytest.mark.parametrize("later", LATER)
def test_the_hosts_later_configuration_does_not_silence_or_double_our_sinks(later):
    program = f"""{CONVERT}
    d2s_logging.configure(verbosity=1, sinks="stderr,jsonl:run.jsonl", redact="literals")
    {later}
    convert()
    """
    assert python(program).stderr.count("\n") == 3
    assert len(events()) == 2


@pytest.mark.parametrize("later", LATER[:2])
def test_nor_does_it_close_the_handlers_of_the_file(later):
    Path("a.yaml").write_text(YAML)
    python(f"{CONVERT}\n    {later}\n    convert()", run=["--config", "a.yaml"])
    assert events() == EVENTS


def test_the_file_outranks_the_hosts_plugin_and_a_variable_outranks_the_file():
    plugin = {"()": "d2s_logging.Plugin", "verbosity": 2, "code_level": 3}
    Path("a.json").write_text(json.dumps({"version": 1, "filters": {"d2s": plugin}}))
    program = """
        import d2s_logging as d
        d.Plugin(verbosity=0, code_level=7)
        print(d.get_verbosity(), d.get_code_level())
    """
    assert python(program, D2S_CONFIG="a.json", TRANSLATOR_CODE_LEVEL="5").stdout == "2 5\n"


def test_loading_the_file_leaves_the_applications_loggers_and_handlers_working():
    Path("a.yaml").write_text(YAML)
    program = f"""{CONVERT}
    logging.basicConfig(filename="theirs.log", filemode="w")
    theirs = logging.getLogger("theirs")
    d2s_logging.configure()
    theirs.error("still here")
    """
    python(program, D2S_CONFIG="a.yaml")
    assert Path("theirs.log").read_text() == "ERROR:theirs:still here\n"


def test_the_file_can_name_a_class_beside_the_script_also_in_a_worker_elsewhere():
    Path("mine.py").write_text("import logging\nclass Handler(logging.FileHandler): pass")
    Path("a.toml").write_text(TOML.replace("logging.FileHandler", "mine.Handler"))
    program = f"""{CONVERT}
    import multiprocessing, os, sys
    if __name__ == "__main__":
        print(sys.path.count(os.getcwd()))
        os.mkdir("elsewhere"); os.chdir("elsewhere")
        worker = multiprocessing.get_context("spawn").Process(target=convert)
        worker.start(); worker.join()
    """
    done = python(program, run=["--config", "a.toml"])
    assert (done.stdout, done.stderr, events()) == ("1\n", "", EVENTS)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.yaml", YAML.replace("code_level: 100", "verbosity: loud"), ["'d2s'", "verbosity must"]),
        ("a.yaml", YAML.replace("code_level", "colour"), ["'d2s'", "'colour' is not a setting"]),
        ("a.yaml", YAML.replace("mode: literals", "mode: off"), ["'strict'", "in quotes"]),
        ("a.yaml", YAML.replace("(): d2s_logging.Plugin,", ""), ["'filters.d2s'", "no 'class'"]),
        ("a.yaml", YAML.replace("formatter: json", "formatter: jsn"), ["'file'", "'jsn'"]),
        ("a.yaml", YAML.replace("loggers:", "logger:"), ["'logger'; did you mean 'loggers'"]),
        ("a.yaml", YAML.replace("handlers: [", "Handler: ["), ["'loggers.d2s'", "'Handler'"]),
        ("a.yaml", YAML.replace("level: info", "level: loud"), ["'d2s'", "Unknown level"]),
        ("a.yaml", YAML.replace("FileHandler", "Nothing"), ["'file'", "logging.Nothing"]),
        ("a.yaml", YAML.replace("version: 1", ""), ["'version' must be 1"]),
        ("a.yaml", "version: 1\nhandlers: [file]", ["'handlers' must hold keys"]),
        ("a.yaml", "version: 1\n\tfilters: {}", ["line 2"]),
        ("a.yaml", "version: !!python/name:os.getcwd", ["constructor", "line 1"]),
        ("a.yaml", "", ["not nothing"]),
        ("a.json", '{"version": 1,\n]', ["line 2"]),
        ("a.toml", "version =", ["Invalid value"]),
        ("a.ini", "[loggers]", [".json, .toml, .yaml or .yml"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_d2s_run_refuses_a_bad_file_naming_it_and_the_key(name, text, words):
    Path(name).write_text(text)
    done = python("print('ran')", run=["--config", name], status=2)
    [told] = done.stderr.splitlines()
    assert done.stdout == ""
    assert all(word in told for word in [name, *words]), told


@pytest.mark.parametrize("text", [None, "version: ["])
def test_an_unreadable_file_in_the_environment_warns_once_and_logs_no_source(text):
    if text:
        Path("a.yaml").write_text(text)
    program = f"""{CONVERT}
    d2s_logging.configure(verbosity=1, sinks="jsonl:run.jsonl", redact="secrets")
    convert()
    """
    [told] = python(program, D2S_AUTO="1", D2S_CONFIG="a.yaml").stderr.splitlines()
    assert told.startswith("d2s: can't use a.yaml: ")
    assert told.endswith("; logging no source")
    assert len(events()) == 2


def test_a_filter_by_name_beside_the_plugin_still_counts():
    program = f"""{CONVERT}
    logging.config.dictConfig({CONFIG})
    logging.getLogger("d2s").addFilter(logging.Filter("other"))
    convert()
    """
    python(program)
    assert events() == []


def test_what_a_filter_on_the_logger_adds_reaches_our_sinks_redacted():
    program = f"""{CONVERT}
    d2s_logging.configure(verbosity=1, sinks="jsonl:run.jsonl")
    add = lambda record: vars(record).update(api_key={password()!r}, job={{1, 2}}) or True
    logging.getLogger("d2s").addFilter(add)
    convert()
    """
    python(program)
    record = read_log("run.jsonl")[0]
    assert record["job"] == "{1, 2}"
    assert record["api_key"].startswith("[REDACTED")


@pytest.mark.parametrize("key", ["d2s", "strict"])
def test_a_filter_that_is_given_as_a_class_redacts(key):
    filters = {
        "d2s": {"class": "d2s_logging.Plugin", "redact": "literals"},
        "strict": {"class": "d2s_logging.RedactionFilter", "mode": "literals"},
    }
    filters = {"d2s": {}, "strict": {}, key: filters[key]}
    Path("a.json").write_text(json.dumps(CONFIG | {"filters": filters}), encoding="utf-16")
    python(f"{CONVERT}\n    convert()", run=["--config", "a.json"])
    assert len(events()) == 2


@pytest.mark.parametrize("shell", [False, True])
def test_a_job_empties_a_log_once_and_its_processes_all_add_to_it(shell):
    Path("a.yaml").write_text(YAML)
    Path("run.jsonl").write_text("from yesterday\n")
    program = f"""{CONVERT}
    import subprocess, sys
    convert()
    if not sys.argv[1:]:
        subprocess.run([sys.executable, "program.py", "child"], check=True)
        convert()
    """
    if shell:
        script = "; ".join([f"{sys.executable} {save(program)} child"] * 3)
        command(D2S, "run", "--config", "a.yaml", "sh", "-c", script)
    else:
        python(program, D2S_CONFIG="a.yaml", D2S_AUTO="1")
    assert events() == EVENTS * 3


# As `dictConfig` makes one from Python 3.12.
QUEUED = """
import logging.handlers, queue
def handler(handlers):
    made = logging.handlers.QueueHandler(queue.Queue())
    made.listener = logging.handlers.QueueListener(made.queue, logging._handlers[handlers[0]])
    return made
"""


def test_the_listener_of_a_queue_handler_runs_until_the_last_record():
    Path("queued.py").write_text(QUEUED)
    built_in = sys.version_info >= (3, 12)
    factory = {"class": "logging.handlers.QueueHandler"} if built_in else {"()": "queued.handler"}
    config = CONFIG | {
        "handlers": CONFIG["handlers"] | {"queue": factory | {"handlers": ["file"]}},
        "loggers": {"d2s": CONFIG["loggers"]["d2s"] | {"handlers": ["queue"]}},
    }
    Path("a.json").write_text(json.dumps(config))
    program = f"""{CONVERT}
    import atexit, os
    if not (child := os.fork()):
        convert()
        os._exit(0)
    os.waitpid(child, 0)
    atexit.register(convert)
    logging.getLogger("d2s").handlers[0].listener.start()
    for _ in range(100):
        convert()
    """
    done = python(program, D2S_CONFIG="a.json", D2S_AUTO="1", PYTHONWARNINGS="ignore")
    assert (done.stderr, events()) == ("", EVENTS * 102)
