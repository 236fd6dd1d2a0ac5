"""`d2s run` and `D2S_AUTO`: the program runs as it would under `python`."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import D2S, command, python, read_log

REPORT = """
    import sys
    print(__name__, __file__, sys.argv, sys.path[0], sys.stdin.read(), __spec__ and __spec__.name)
    sys.exit(7)
"""
LOG = """
    from d2s_logging import translator
    for level in (1, 2):
        translator.log(level, "hello")
"""


@pytest.mark.parametrize("target", [["program.py"], ["-m", "program"]])
def test_arguments_stdin_main_path_and_status_are_those_of_python(target):
    python(REPORT, status=7)
    words = [*target, "-v", "--sink", "two words", "--", "--help"]
    plain = command(sys.executable, *words, stdin="typed", status=7)
    assert command(D2S, "run", *words, stdin="typed", status=7).stdout == plain.stdout


def test_a_traceback_has_no_frame_of_ours():
    plain = python("raise KeyError(1)", status=1)
    assert python("raise KeyError(1)", run=["-v", "-1"], status=1).stderr == plain.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_program(number):
    Path("program.py").write_text("import time\nprint(flush=True)\n" + "time.sleep(0.1)\n" * 600)
    with subprocess.Popen([D2S, "run", "program.py"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(30) == -number


def test_the_programs_signal_handlers_and_random_state_are_left_alone():
    source = """
        import random, signal, d2s_logging
        random.seed(1)
        with d2s_logging.conversion("f"):
            print(random.random(), [signal.getsignal(n) for n in (2, 13, 15)])
    """
    assert python(source, run=[]).stdout == python(source).stdout


@pytest.mark.parametrize(
    ("flags", "variables", "count"),
    [
        ([], {}, 0),  # it is no finding
        (["--sink", "stderr"], {}, 1),
        ([], {"TRANSLATOR_VERBOSITY": "2"}, 2),
        (["-v0"], {"TRANSLATOR_VERBOSITY": "2"}, 0),
    ],
)
def test_the_verbosity_is_the_flags_then_the_environments_then_1(flags, variables, count):
    assert python(LOG, run=flags, **variables).stderr.count("hello") == count


def test_a_child_in_another_folder_logs_to_the_same_file_and_run():
    source = """
        import os, subprocess, sys
        from d2s_logging import translator
        translator.log(1, "here")
        if len(sys.argv) == 1:
            os.mkdir("elsewhere")
            subprocess.run([sys.executable, __file__, "child"], cwd="elsewhere", check=True)
    """
    python(source, run=["--sink", "jsonl:run.jsonl"])
    parent, child = read_log("run.jsonl")
    assert parent["d2s.run.id"] == child["d2s.run.id"]
    assert parent["process.pid"] != child["process.pid"]


@pytest.mark.parametrize(("sink", "verdict"), [("stderr", True), ("stderr?format=json", False)])
def test_a_console_sink_ends_with_the_verdict(sink, verdict):
    source = "import d2s_logging\nwith d2s_logging.conversion('f'): pass"
    assert ("1 function converted" in python(source, run=["--sink", sink]).stderr) == verdict


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.py"], "missing.py"),
        (["--sink", "syslog", "x.py"], "--sink"),
        (["--redact", "some", "x.py"], "--redact"),
        (["--code-level", "0", "x.py"], "--code-level"),
        (["-v", "high", "x.py"], "-v"),
        ([], "PROGRAM"),
    ],
)
def test_a_usage_error_names_its_cause_and_exits_with_2(words, cause):
    assert cause in command(D2S, "run", *words, status=2).stderr.partition("Error")[2]


@pytest.mark.parametrize(("value", "active"), [("1", True), (" True ", True), ("0", False)])
def test_d2s_auto_activates_with_no_edit(value, active):
    source = "import sys, d2s_logging; print('wrapt' in sys.modules)"
    assert python(source, D2S_AUTO=value).stdout.strip() == str(active)


def test_installed_and_unused_it_imports_nothing():
    assert python("import sys; print('d2s_logging' in sys.modules)").stdout == "False\n"


def test_importing_it_changes_nothing_and_imports_nothing_heavy():
    source = """
        import logging, os, sys, threading
        state = lambda: (dict(os.environ), sys.meta_path[:], logging.root.handlers[:],
                         threading.active_count())
        before = state()
        import d2s_logging
        assert state() == before and not logging.getLogger("d2s").handlers
        heavy = "paddle torch tensorflow malt numpy opentelemetry structlog click jinja2 yaml"
        print([name for name in heavy.split() if name in sys.modules])
    """
    assert python(source).stdout == "[]\n"


def test_a_misspelt_pass_name_is_told_with_those_that_ran():
    source = """
        import d2s_logging

        with d2s_logging.conversion("f") as c:
            c.transformed("Fold", "x = 1")
    """
    assert "'Flod'; these ran: Fold" in python(source, run=["--code-level", "Flod"]).stderr
    assert "no pass" not in python(source, run=["--code-level", "fold"]).stderr


def test_a_program_that_turns_our_logger_down_is_told_of_it():
    done = python("import logging, d2s_logging; logging.getLogger('d2s').setLevel('ERROR')", run=[])
    assert "turned the d2s logger down" in done.stderr
