"""How `d2s run` hands its flags to the program's interpreter, and to that one's children."""

import json
import os
from pathlib import Path
from typing import Any, Final

AUTO_VARIABLE: Final = "D2S_AUTO"
_FLAGS_VARIABLE: Final = "_D2S_RUN"


def environment(settings: dict[str, Any], switches: list[str], debugged: bool) -> dict[str, str]:
    """`d2s run` replaces its own process, so this pid will be the program's, or its debugger's."""
    given = {
        "settings": settings,
        "switches": switches,
        "debugger" if debugged else "pid": os.getpid(),
        "folder": str(Path.cwd()),
    }
    return {**os.environ, AUTO_VARIABLE: "1", _FLAGS_VARIABLE: json.dumps(given)}


def flags() -> dict[str, Any]:
    """Empty outside `d2s run`."""
    given: dict[str, Any] = json.loads(os.environ.get(_FLAGS_VARIABLE) or "{}")
    if given.get("debugger") == os.getppid():
        given["pid"] = os.getpid()
    return given
