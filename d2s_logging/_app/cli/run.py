"""`d2s run`: becomes the program's interpreter, with logging switched on."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import click

from d2s_logging._app import launch
from d2s_logging._core.settings import SETTINGS
from d2s_logging._core.sink_specs import split_flags


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-v",
    "--verbosity",
    type=int,
    metavar="N",
    help="-1 errors, 0 warnings, 1 source and results (the default), 2 skips and passes, 3 all.",
)
@click.option(
    "--code-level",
    metavar="L",
    help="Show the code after one pass (its number or name), at the end (100), or as it changes "
    "(all).",
)
@click.option(
    "--sink",
    "sinks",
    multiple=True,
    metavar="SINK",
    help="stderr (the default), stdout, jsonl:PATH, otel, logging or structlog, with options as "
    "in 'stderr?verbosity=1&redact=source'. Can be repeated.",
)
@click.option("--redact", metavar="MODE", help="off, secrets (the default), literals or source.")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="A dictConfig file: JSON, TOML or YAML.",
)
@click.option(
    "--eager", is_flag=True, help="Turn conversion off, so that pdb stops in your own files."
)
@click.option("--serial", is_flag=True, help="Run a graph's operators one at a time.")
@click.option(
    "--gdb",
    "symbol",
    metavar="SYMBOL",
    help="Run serially under gdb, and stop at a native function or FILE:LINE.",
)
@click.option("-m", "module", is_flag=True, help="PROGRAM is a module, as in `python -m`.")
@click.argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARG]...")
def run(
    program: str,
    arguments: tuple[str, ...],
    module: bool,
    config: str | None,
    sinks: tuple[str, ...],
    eager: bool,
    serial: bool,
    symbol: str | None,
    **settings: Any,
) -> None:
    """Run a Python program, and log what its compilers do.

    The program and its child processes run as they would under `python`, and the exit status is
    the program's own. Options go before PROGRAM.

    \b
    d2s run -v 2 --code-level all train.py --epochs 1
    d2s run --sink jsonl:run.jsonl -m torch.distributed.run --nproc-per-node 2 train.py
    """
    settings["sinks"] = split_flags(sinks) or None
    for name, value in settings.items():
        try:
            if value is not None:
                SETTINGS[name].parse(value, SETTINGS[name].flag or name)
        except ValueError as error:
            raise click.UsageError(str(error)) from None
    if not (module or program == "-" or Path(program).exists()):
        raise click.UsageError(f"can't open {program!r}: no such file")
    debugger = [] if symbol is None else _gdb(symbol.strip())
    switches = ["eager"] * eager + ["serial"] * (serial or bool(debugger))
    environment = launch.environment(settings, switches, bool(debugger))
    if config:
        environment["D2S_CONFIG"] = config
    command = [*debugger, sys.executable, *(["-m"] if module else []), program, *arguments]
    os.execve(command[0], command, environment)


def _gdb(symbol: str) -> list[str]:
    """The breakpoint is pending, because the program has yet to load the symbol's library."""
    if not (symbol and symbol.isprintable()):
        raise click.UsageError(f"--gdb takes a function's name or FILE:LINE, not {symbol!r}")
    if not (gdb := shutil.which("gdb")):
        raise click.UsageError("--gdb needs gdb, which is not on PATH; install it first")
    past_stubs = '!$_caller_matches(".*@plt", 0)'  # the linker's stub has the function's name too
    steps = ["set breakpoint pending on", f"break {symbol} if {past_stubs}", "run"]
    options = [word for step in steps for word in ("-ex", step)]
    return [gdb, "-quiet", "-return-child-result", *options, "--args"]
