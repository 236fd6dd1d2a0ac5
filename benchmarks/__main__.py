"""Runs every benchmark, or those that are named: `python -m benchmarks [NAME...]`."""

import subprocess
import sys

NAMES = ["records", "overhead", "memory", "redaction", "show"]

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"no benchmark is called {', '.join(unknown)}; they are {', '.join(NAMES)}")
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
