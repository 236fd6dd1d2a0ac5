"""The run and the rank that a job's launcher gives this process."""

import contextlib
import hashlib
import os
from pathlib import Path
from typing import Final

RUN_VARIABLE: Final = "D2S_RUN_ID"
_RANK_VARIABLES: Final = ("RANK", "PADDLE_TRAINER_ID")
_LAUNCHER_VARIABLES: Final = ("TORCHELASTIC_RUN_ID", "PADDLE_LOCAL_RANK")


def new_id() -> str:
    """Not from `random`, whose state belongs to the program."""
    return os.urandom(8).hex()


def run_id() -> str:
    """Kept in the environment, so that child processes share it."""
    if not (known := os.environ.get(RUN_VARIABLE, "").strip()):
        known = os.environ[RUN_VARIABLE] = _launch_id() or new_id()
    return known


def _launch_id() -> str | None:
    """The same in every rank that one launcher starts. A launcher's own job id can be reused."""
    if not any(name in os.environ for name in _LAUNCHER_VARIABLES):
        return None
    launcher = [str(os.getppid()), os.environ.get("TORCHELASTIC_RUN_ID", "")]
    with contextlib.suppress(OSError):  # so is a pid, but not with the same boot and start time
        status = Path(f"/proc/{os.getppid()}/stat").read_bytes().rpartition(b")")[2].split()
        launcher += [status[19].decode(), Path("/proc/sys/kernel/random/boot_id").read_text()]
    return hashlib.sha256(ascii(launcher).encode()).hexdigest()[:16]


def rank() -> int | None:
    """This process's rank in a distributed job."""
    for variable in _RANK_VARIABLES:
        if (text := os.environ.get(variable, "").strip()).isdecimal():
            return int(text)
    return None
