"""`d2s verify`."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Final

import click

from d2s_logging._analysis import Analysis
from d2s_logging._analysis.findings import Finding
from d2s_logging._analysis.phrases import counted, duration
from d2s_logging._analysis.reader import LogError, Reader
from d2s_logging._analysis.verify import judge, read_trails
from d2s_logging._app import launch
from d2s_logging._app.cli import commands, verify_text
from d2s_logging._app.cli.compare import comparing, echo_lines
from d2s_logging._app.cli.show import echo_json
from d2s_logging._core.runtime import runtime
from d2s_logging._engines.switches import VERIFY
from d2s_logging._model.reasons import Reason
from d2s_logging._model.steps import COMPILED, EAGER, FOLDER_VARIABLE

_LOG: Final = "log.jsonl"
_PROGRESS_SECONDS: Final = 10


@click.command(context_settings={"allow_interspersed_args": False})
@comparing
@click.option("-m", "module", is_flag=True, help="SCRIPT is a module, as in `python -m`.")
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARG]...")
def verify(
    script: str,
    arguments: tuple[str, ...],
    module: bool,
    rtol: float | None,
    atol: float | None,
    as_json: bool,
) -> None:
    """Check that compiled code computes what eager code does.

    The program runs twice, with all its side effects: eagerly and then compiled, with the same
    seeds. The outputs and gradients of each compiled call are compared, and each export is run
    beside its model at several sizes. The program's own output goes to standard error.

    The exit status is 0 if all agrees, 1 for a difference, and 2 if there is no telling: a run
    crashed, nothing was compared, or random operators are in the way. Options go before SCRIPT.
    """
    command = [*commands.resolve(script, module), *arguments]
    if script == "-":
        raise click.UsageError("The program runs twice, so it can't come from standard input.")
    with tempfile.TemporaryDirectory(prefix="d2s-verify-") as temporary:
        folders = {side: Path(temporary, side) for side in (EAGER, COMPILED)}
        crashed = {}
        for side, folder in folders.items():
            if status := _run(command, side, folder):
                crashed[side] = status
                break
        subjects, first = judge(read_trails(*folders.values()), rtol, atol, bool(crashed))
        frozen, graphs = _logged(folders[COMPILED] / _LOG)
    result = verify_text.conclude(subjects, first, crashed, frozen, graphs)
    verify_text.redact(result, runtime.settings.policy())
    if as_json:
        echo_json(result)
    else:
        echo_lines(verify_text.lines(result))
    sys.exit(result.status)


def _run(command: list[str], side: str, folder: Path) -> int:
    """Run the program once, telling of its progress, and give its exit status."""
    folder.mkdir()
    settings = {"verbosity": 1, "sinks": [f"jsonl:{folder / _LOG}"]}
    environment = launch.environment(settings, [VERIFY + side], True)
    environment[FOLDER_VARIABLE] = str(folder)
    environment.setdefault("PYTHONHASHSEED", "0")  # so that sets have one order
    title = f"d2s verify: the {side} run ({1 if side == EAGER else 2} of 2)"
    click.echo(f"{title} starts", err=True)
    started = time.monotonic()

    def tell(state: str) -> None:
        elapsed = duration((time.monotonic() - started) * 1000)
        click.echo(f"{title} {state}: {counted(_steps(folder), 'step')}, {elapsed}", err=True)

    status = _execute(command, environment, lambda: tell("is running"))
    tell("has ended")
    return status


def _execute(command: list[str], environment: dict[str, str], tell: Callable[[], None]) -> int:
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # a file can be read again, though a pipe can't
            stack.callback(os.lseek, 0, os.lseek(0, 0, os.SEEK_CUR), os.SEEK_SET)
        try:
            child = stack.enter_context(subprocess.Popen(command, env=environment, stdout=2))
        except OSError as error:
            raise click.UsageError(f"can't run {command[0]!r}: {error.strerror}") from None
        while True:
            try:
                return child.wait(_PROGRESS_SECONDS)
            except subprocess.TimeoutExpired:
                tell()
            except KeyboardInterrupt:  # the program has it too; click's status, 1, is a verdict
                sys.exit(128 + signal.SIGINT)


def _steps(folder: Path) -> int:
    count = 0
    for path in folder.glob("*.steps"):
        with path.open("rb") as file:
            count += sum(1 for _ in file)
    return count


def _logged(log: Path) -> tuple[list[Finding], int | None]:
    """The compiled run's frozen findings, the weightiest first, and its number of graphs."""
    analysis = Analysis()
    with contextlib.suppress(LogError):  # it crashed first, or chose sinks of its own
        analysis.extend(Reader([str(log)]))
    runs = analysis.runs()
    frozen = [item for run in runs for item in run.findings if item.kind == "frozen"]
    frozen = [item for item in frozen if item.reason != Reason.SPEC_IGNORED]
    frozen.sort(key=lambda item: item.reason == Reason.SIDE_EFFECT_ONCE)
    is_known = runs and all(run.complete and (run.verbosity or 0) > 0 for run in runs)
    return frozen, sum(run.counts["graphs"] or 0 for run in runs) if is_known else None
