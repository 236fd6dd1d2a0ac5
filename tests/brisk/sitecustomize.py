"""Spares a test's process the garbage collector's searches through an engine's modules.

They take a third of a short program's time, most of it at the exit. `gc.collect()` still works.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
