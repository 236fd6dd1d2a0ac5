"""Every test starts and ends with the package inactive, in a folder of its own."""

import logging
import os
import runpy
import signal
from pathlib import Path

import pytest
import wrapt
from forks import copy_block_arguments, forked
from receivers import PROTOCOLS, Receiver
from support import D2S, check_record, python, read_log, save

import d2s_logging
from d2s_logging._app import activation

BRISK = Path(__file__).with_name("brisk")
# The programs of these files collect their garbage as a user's do, above all at the exit.
AS_USUAL = ("test_contract.py", "test_endings.py", "test_files.py", "test_packaging.py")

collect_ignore = ["backends"]  # `make test-backends` names its files

# Hundreds of child processes would each compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.pop("PYTEST_ADDOPTS", None)  # it is read by now, and isn't for the pytest that tests run

# An idle thread of an engine's would spin, and take a core from another test.
os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")
runpy.run_path(str(BRISK / "sitecustomize.py"))

# A shell's background job ignores Ctrl-C, and so would each program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
wrapt.register_post_import_hook(copy_block_arguments, "paddle")


@wrapt.when_imported("paddle.jit.sot.opcode_translator.executor.executor_cache")
def _keep_what_paddle_sees(module):
    """Paddle remembers by its address that some code gave no graph, so none may be freed.

    A later test's function could take that address, and would never be compiled.
    """
    kept = {}

    class Cache(dict):
        def __contains__(self, code):
            kept[id(code)] = code
            return super().__contains__(code)

        def clear(self):
            kept.update((id(entries), entries) for entries in self.values())  # with Paddle's code
            super().clear()

    module.OpcodeExecutorCache().cache = Cache()


@wrapt.when_imported("paddle.jit.dy2static.parameter_recorder")
@wrapt.when_imported("paddle.jit.pir_dy2static.parameter_recorder")  # before Paddle 3.3
def _keep_the_programs_of_failed_traces(module):
    """Paddle files a trace's parameters under its program's address, and leaves them if it fails.

    A later test's program could take that address, and would get those parameters.
    """
    kept = {}
    module._program_hash = lambda program: id(kept.setdefault(id(program), program))


def pytest_collection_modifyitems(items):
    """The two longest files start first, so that no worker is left to run one alone."""
    items.sort(key=lambda item: item.path.name not in ("test_packaging.py", "test_catalogue.py"))


@pytest.fixture(autouse=True)
def _isolated(request, monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("D2S_", "_D2S_", "TRANSLATOR_", "OTEL_", "RANK", "NO_COLOR")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("_D2S_STRICT", "1")
    monkeypatch.setenv("PATH", str(Path(D2S).parent), prepend=os.pathsep)  # as if activated
    if request.path.name not in AS_USUAL:
        monkeypatch.setenv("PYTHONPATH", str(BRISK), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    # dictConfig closes every handler, and the one that TensorFlow brings closes pytest's stream.
    monkeypatch.setattr(logging, "_handlerList", [])
    yield
    d2s_logging.shutdown()
    logger = logging.getLogger("d2s")
    logger.handlers, logger.filters, logger.propagate, logger.disabled = [], [], True, False
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def records():
    """The records of this process, at verbosity 2, shaped like JSON lines."""
    seen = []
    with activation.capture(seen.append):
        yield seen
    for record in seen:
        check_record(record)


@pytest.fixture
def logged(tmp_path):
    """Runs source text as `program.py` under `d2s run`, and gives its records.

    It runs in a fork that has its engine imported, unless it is given variables or `fresh`.
    """

    def run(source, *flags, status=0, fresh=False, **variables):
        log = tmp_path / "logged.jsonl"
        log.unlink(missing_ok=True)
        flags = ["-v", "2", "--sink", f"jsonl:{log}", *flags]
        if fresh or variables:
            python(source, run=flags, status=status, **variables)
        else:
            forked(*flags, save(source), status=status)
        return read_log(log)

    return run


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param
