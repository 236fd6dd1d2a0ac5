"""Activates at interpreter start. The `.pth` file imports this only if `D2S_AUTO` is set."""

import contextlib
import os
from typing import Final

from d2s_logging import _launch, _settings, _setup, _values
from d2s_logging._engines import _switches

_ON: Final = {"1", "true", "yes", "on"}
_OFF: Final = {"", "0", "false", "no", "off"}


def _start() -> None:
    switch = os.environ.get(_launch.AUTO_VARIABLE, "").strip().lower()
    if switch not in _ON:
        if switch not in _OFF:
            _settings.warn(f"{_launch.AUTO_VARIABLE} must be 1 or 0, not {switch!r}; ignoring it")
        return
    flags = _launch.flags()
    if not flags:
        _setup.configure()
        return
    _settings.update(_settings.defaults, {"verbosity": 1, "verdict": True})
    try:
        with contextlib.chdir(flags["folder"]):  # a child elsewhere writes to the same files
            _setup.activate(_settings.flagged, _values.parse(flags["settings"]))
    finally:
        _switches.throw(flags["switches"])  # after the adapters' hooks, which malt's replace


try:
    _start()
except Exception as error:  # `site` would print a traceback and skip the rest of the file
    _settings.warn(f"can't start: {error}")
