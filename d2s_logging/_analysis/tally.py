"""What is kept of one process's records."""

import dataclasses
from collections import Counter
from typing import Any

from d2s_logging._analysis.findings import Finding


@dataclasses.dataclass(slots=True)
class Spent:
    """The conversions of one function."""

    ms: float = 0.0  # less that of nested conversions
    finished: bool = False


@dataclasses.dataclass(slots=True)
class Tally:
    """Keys are a record's values as they came, so that the common record costs no checking."""

    run: Any
    rank: int | None
    started: str | None
    records: int = 0
    verbosities: set[Any] = dataclasses.field(default_factory=set)
    engines: set[Any] = dataclasses.field(default_factory=set)
    events: dict[str, int] = dataclasses.field(default_factory=dict)  # graphs and findings
    dropped: int = 0
    ms: float = 0.0
    conversions: int = 0
    nested_ms: dict[Any, float] = dataclasses.field(default_factory=dict)  # by open conversion
    functions: dict[tuple[Any, Any], Spent] = dataclasses.field(default_factory=dict)  # name, file
    callees: set[Any] = dataclasses.field(default_factory=set)  # converted ones
    graphed: set[Any] = dataclasses.field(default_factory=set)  # names that gave a graph
    pass_ms: dict[Any, float] = dataclasses.field(default_factory=dict)
    findings: dict[tuple[Any, ...], Finding] = dataclasses.field(default_factory=dict)
    unlisted: Counter[str] = dataclasses.field(default_factory=Counter)  # what had no room
