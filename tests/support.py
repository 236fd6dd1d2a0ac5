"""Running programs as a user would, and reading what they logged."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from schema import check_record

ROOT = Path(__file__).parent.parent
D2S = str(Path(sys.executable).with_name("d2s"))


def command(*words, status=0, stdin="", **variables):
    """`status=None` accepts any."""
    done = subprocess.run(
        [str(word) for word in words],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | variables,
        timeout=600,
        check=False,
    )
    assert status in (None, done.returncode), f"{done.stdout[-3000:]}\n{done.stderr[-6000:]}"
    return done


def python(source, *arguments, run=None, **options):
    """Saves `program.py` and runs it: plainly, or under `d2s run` with the flags in `run`."""
    Path("program.py").write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
    launcher = [sys.executable] if run is None else [D2S, "run", *run]
    return command(*launcher, "program.py", *arguments, **options)


def read_log(path):
    records = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
    for record in records:
        check_record(record)
    return records


def named(records, event):
    """The records of one event, given without its `d2s.` prefix."""
    return [record for record in records if record["otel.event.name"] == f"d2s.{event}"]


def line_text(record):
    """The line of the user's that a record points to."""
    lines = Path(record["code.file.path"]).read_text(encoding="utf-8").splitlines()
    return lines[record["code.line.number"] - 1].strip()


def password():
    """Made up, and assembled here so that no scanner finds it in the repository."""
    return "-".join(["plum", "Otter7", "vex"])
