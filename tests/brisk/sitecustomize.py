"""Spares a test's process the garbage collector's searches through imported modules.

Beside an engine they take a third of a short program's time. `gc.collect()` still works.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
