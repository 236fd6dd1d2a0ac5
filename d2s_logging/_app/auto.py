"""Activates at interpreter start. The `.pth` file imports this only if `D2S_AUTO` is set."""

import contextlib
import os
from typing import Final

from d2s_logging._app import activation, launch
from d2s_logging._core.notices import warn
from d2s_logging._core.runtime import runtime
from d2s_logging._core.settings import parse
from d2s_logging._engines import switches

_ON: Final = {"1", "true", "yes", "on"}
_OFF: Final = {"", "0", "false", "no", "off"}


def _start() -> None:
    switch = os.environ.get(launch.AUTO_VARIABLE, "").strip().lower()
    if switch not in _ON:
        if switch not in _OFF:
            warn(f"{launch.AUTO_VARIABLE} must be 1 or 0, not {switch!r}; ignoring it")
        return
    flags = launch.flags()
    if not flags:
        activation.activate(runtime.settings.api, {})
        return
    runtime.settings.update(runtime.settings.defaults, {"verbosity": 1, "verdict": True})
    try:
        with contextlib.chdir(flags["folder"]):  # a child elsewhere writes to the same files
            activation.activate(runtime.settings.cli, parse(flags["settings"]))
    finally:
        switches.throw(flags["switches"])  # after the adapters' hooks, which malt's replace


try:
    _start()
except Exception as error:  # `site` would print a traceback and skip the rest of the file
    warn(f"can't start: {error}")
