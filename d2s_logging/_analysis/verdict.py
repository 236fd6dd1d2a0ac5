"""The verdict on a run: its processes' tallies, merged. `d2s show --json` prints these classes."""

import dataclasses
import heapq
from collections import Counter, defaultdict
from typing import Any, Final

from d2s_logging._analysis import phrases
from d2s_logging._analysis.findings import Finding
from d2s_logging._analysis.tally import Tally
from d2s_logging._model.events import LEVELS, VERBOSITY, Event

COUNTED: Final[dict[str, str]] = {
    "functions": Event.FINISHED,
    "graphs": Event.GRAPH,
    "breaks": Event.BREAK,
    "fallbacks": Event.FALLBACK,
    "recompiles": Event.RECOMPILED,
    "failures": Event.FAILED,
}
"""What the verdict counts, and the event that a log needs for it."""

Counts = dict[str, int | None]
"""None where the verbosity was too low to tell."""

_SLOWEST: Final = 10


@dataclasses.dataclass(slots=True)
class Share:
    name: str
    ms: float


@dataclasses.dataclass(slots=True)
class Time:
    """Of conversions that ended. A function's share leaves out the conversions nested in it."""

    total_ms: float
    conversions: int
    functions: list[Share]
    passes_ms: float
    passes: list[Share]


@dataclasses.dataclass(slots=True)
class RankGroup:
    """Ranks with the same counts and findings."""

    ranks: list[int]
    counts: Counts


@dataclasses.dataclass(slots=True)
class Run:
    ids: list[str]
    started: str | None
    engines: list[str]
    ranks: list[int]
    records: int
    verbosity: int | None
    complete: bool
    counts: Counts
    time: Time
    rank_groups: list[RankGroup]  # empty where all agree
    notes: list[str]
    findings: list[Finding]


def summarise(tallies: list[Tally]) -> list[Run]:
    by_id = defaultdict(list)
    for tally in sorted(tallies, key=lambda tally: tally.started or ""):
        by_id[tally.run].append(tally)
    # Ranks that were launched apart have ids of their own. A rank seen again starts a new job.
    jobs: list[list[Tally]] = []
    job: list[Tally] = []
    taken: set[int] = set()
    for processes in by_id.values():
        ranks = set(_ranks(processes))
        if not ranks:
            jobs.append(processes)
        elif taken and not taken & ranks:
            job += processes
            taken |= ranks
        else:
            job, taken = processes, ranks
            jobs.append(job)
    return [_run(job) for job in jobs]


def setting(verbosity: int) -> str:
    return f"`d2s run -v {verbosity}` or TRANSLATOR_VERBOSITY={verbosity}"


def _run(tallies: list[Tally]) -> Run:
    lost = any(t.events.keys() & {Event.DEGRADED, Event.DROPPED} for t in tallies)
    return Run(
        ids=list(dict.fromkeys(str(tally.run) for tally in tallies)),
        started=tallies[0].started,
        engines=sorted({str(name) for t in tallies for name in t.engines if name is not None}),
        ranks=_ranks(tallies),
        records=sum(tally.records for tally in tallies),
        verbosity=max(_verbosities(tallies), default=None),
        complete=not lost,
        counts=_counts(tallies),
        time=_time(tallies),
        rank_groups=_rank_groups(tallies),
        notes=_notes(tallies),
        findings=_findings(tallies),
    )


def _ranks(tallies: list[Tally]) -> list[int]:
    return sorted({tally.rank for tally in tallies if tally.rank is not None})


def _verbosities(tallies: list[Tally]) -> set[int]:
    return {level for level in LEVELS if any(level in tally.verbosities for tally in tallies)}


def _counts(tallies: list[Tally]) -> Counts:
    verbosity = max(_verbosities(tallies), default=max(LEVELS))
    counts: Counts = {}
    for name, event in COUNTED.items():
        number = sum(tally.events.get(event, 0) for tally in tallies)
        if event == Event.FINISHED:
            number = _functions_converted(tallies)
        counts[name] = number if number or verbosity >= VERBOSITY[event] else None
    return counts


def _functions_converted(tallies: list[Tally]) -> int:
    """Those that finished, and callees that were inlined. One that only fell back isn't one."""
    finished = {key for t in tallies for key, spent in t.functions.items() if spent.finished}
    inlined = {name for tally in tallies for name in tally.callees}
    inlined -= {name for tally in tallies for name, _ in tally.functions}
    eager = {
        finding.callable or finding.function
        for tally in tallies
        for finding in tally.findings.values()
        if finding.kind == "fallback"
    }
    eager -= {name for tally in tallies for name in tally.graphed}
    return sum(name not in eager for name, _ in finished) + len(inlined - eager)


def _time(tallies: list[Tally]) -> Time:
    functions: dict[Any, float] = defaultdict(float)
    passes: dict[Any, float] = defaultdict(float)
    for tally in tallies:
        for (name, _), spent in tally.functions.items():
            functions[name] += spent.ms
        for name, ms in tally.pass_ms.items():
            passes[name] += ms
    return Time(
        total_ms=round(sum(tally.ms for tally in tallies), 3),
        conversions=sum(tally.conversions for tally in tallies),
        functions=_slowest(functions),
        passes_ms=round(sum(passes.values()), 3),
        passes=_slowest(passes),
    )


def _slowest(times: dict[Any, float]) -> list[Share]:
    names = heapq.nlargest(_SLOWEST, times, key=times.__getitem__)
    return [Share(str(name), round(times[name], 3)) for name in names if times[name]]


def _findings(tallies: list[Tally]) -> list[Finding]:
    merged: dict[tuple[Any, ...], Finding] = {}
    for tally in tallies:
        for key, finding in tally.findings.items():
            if key not in merged:
                merged[key] = dataclasses.replace(finding, count=0, ranks=[], causes=[])
            total = merged[key]
            total.count += finding.count
            total.line_text = total.line_text or finding.line_text
            for cause in finding.causes:
                total.explain(cause)
            if tally.rank is not None:
                total.ranks.append(tally.rank)
    for total in merged.values():
        total.ranks = sorted(set(total.ranks))
    return sorted(merged.values(), key=lambda finding: finding.severity)


def _rank_groups(tallies: list[Tally]) -> list[RankGroup]:
    by_rank = defaultdict(list)
    for tally in tallies:
        if tally.rank is not None:
            by_rank[tally.rank].append(tally)
    groups: dict[object, RankGroup] = {}
    for rank, processes in sorted(by_rank.items()):
        counts = _counts(processes)
        found: Counter[object] = Counter()
        for tally in processes:
            found.update({key: finding.count for key, finding in tally.findings.items()})
        signature = tuple(counts.values()), frozenset(found.items())
        groups.setdefault(signature, RankGroup([], counts)).ranks.append(rank)
    return sorted(groups.values(), key=lambda group: len(group.ranks)) if len(groups) > 1 else []


def _notes(tallies: list[Tally]) -> list[str]:
    """What the counts leave out."""
    notes = []
    if any(Event.DROPPED in tally.events for tally in tallies):
        dropped = phrases.counted(sum(tally.dropped for tally in tallies), "record")
        notes.append(f"The log may be incomplete: a sink dropped {dropped}.")
    if any(Event.DEGRADED in tally.events for tally in tallies):
        notes.append("The log is incomplete: part of an engine could not be observed.")
    levels = _verbosities(tallies)
    if (lowest := min(levels, default=1)) < 1:
        hidden = "functions, graphs, breaks" + (", fallbacks" if lowest < 0 else "")
        when = "At" if max(levels) < 1 else "For part of the run, at"
        notes.append(
            f"{when} verbosity {lowest}, {hidden} and recompiles weren't logged. Use {setting(1)}."
        )
    ranks = _ranks(tallies)
    if len(ranks) > 1 and ranks[-1] < len(ranks) * 100:
        missing = set(range(ranks[-1])).difference(ranks)
        notes += [f"There are no records of {phrases.ranks(missing)}."] if missing else []
    if any(tally.unlisted["functions"] for tally in tallies):
        notes.append("There are too many functions to tell apart: their number is a lower bound.")
    if unlisted := sum(tally.unlisted["findings"] for tally in tallies):
        notes.append(f"There are too many findings to list: {unlisted:,} are only counted.")
    return notes
