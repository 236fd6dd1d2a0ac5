"""The verdict and the findings, for a terminal."""

from collections.abc import Iterator
from typing import Final

from d2s_logging._analysis.findings import Finding
from d2s_logging._analysis.phrases import counted, duration, place, ranks
from d2s_logging._analysis.verdict import Counts, Run, Share
from d2s_logging._core.terminal import paint, printable

_STYLES: Final = {"failure": "red", "fallback": "yellow", "break": "yellow", "recompile": "cyan"}
_VERBS: Final = {"functions": " converted", "graphs": " captured"}
_BRIEF_FINDINGS: Final = 3
_MOST_FINDINGS: Final = 50
_MOST_RANK_GROUPS: Final = 8


def say(text: str, style: str = "", colour: bool = False) -> str:
    """One line, whatever the log put in it."""
    text = printable(text).replace("\n", "\\n")
    return paint(text, style, colour and bool(style))


def brief(runs: list[Run], colour: bool) -> str:
    """What `d2s run` ends with. The records stand above it, so a finding takes one line."""
    if not runs:
        return "d2s: no records. Nothing was converted, or the verbosity was too low to show it."
    lines = []
    for run in runs:
        first, *others = verdict(run, colour)
        lines += [f"{paint('d2s:', 'bold', colour)} {first}", *(f"  {line}" for line in others)]
        for item in run.findings[:_BRIEF_FINDINGS]:
            where = place(item.file, item.line)
            lines.append(f"  {heading(item, run, colour)}{say(where and f' at {where}')}")
        if (more := len(run.findings) - _BRIEF_FINDINGS) > 0:
            lines.append(f"  and {counted(more, 'more finding')}")
    return "\n".join(lines)


def full(run: Run, colour: bool) -> Iterator[str]:
    yield from verdict(run, colour)
    yield say(about(run), "dim", colour)
    yield from findings(run.findings, run, colour)


def about(run: Run) -> str:
    """Which run this is."""
    parts = [
        f"Run {run.ids[0]}" + (f" and {len(run.ids) - 1} more" if run.ids[1:] else ""),
        run.started and f"{run.started[:19].replace('T', ' ')} UTC",
        " + ".join(run.engines),
        run.ranks and ranks(run.ranks),
        counted(run.records, "record")
        + ("" if run.verbosity is None else f" at verbosity {run.verbosity}"),
    ]
    return ", ".join(str(part) for part in parts if part)


def verdict(run: Run, colour: bool) -> Iterator[str]:
    yield ", ".join(
        paint(text, _STYLES.get(name[:-1], "green"), colour and bool(run.counts[name]))
        for name, text in count_phrases(run.counts).items()
    )
    time = run.time
    if time.conversions:
        summed = ", summed over ranks" if run.ranks[1:] else ""
        total = f"{duration(time.total_ms)} in {counted(time.conversions, 'conversion')}{summed}"
        yield say(f"Time: {total}{_shares(time.functions)}")
    if time.passes:
        yield say(f"Passes: {duration(time.passes_ms)} of that{_shares(time.passes)}")
    if run.rank_groups:
        yield paint("Ranks differ:", "yellow", colour)
        yield from (f"  {line}" for line in rank_differences(run))
    for note in run.notes:
        yield paint(note, "yellow", colour)


def count_phrases(counts: Counts) -> dict[str, str]:
    return {
        name: counted(number, name[:-1]) + _VERBS.get(name, "")
        for name, number in counts.items()
        if number is not None
    }


def rank_differences(run: Run) -> Iterator[str]:
    """For each group of ranks, the counts on which the groups disagree."""
    groups = run.rank_groups
    differing = [name for name in run.counts if len({group.counts[name] for group in groups}) > 1]
    for group in groups[:_MOST_RANK_GROUPS]:
        phrases = count_phrases({name: group.counts[name] for name in differing})
        same = "its verbosity is too low to tell" if differing else "same counts, other findings"
        yield f"{ranks(group.ranks)}: {', '.join(phrases.values()) or same}"
    if (more := len(groups) - _MOST_RANK_GROUPS) > 0:
        yield f"and {counted(more, 'more group')} of ranks"


def findings(items: list[Finding], run: Run, colour: bool) -> Iterator[str]:
    for item in items[:_MOST_FINDINGS]:
        yield ""
        yield from finding(item, run, colour)
    if (more := len(items) - _MOST_FINDINGS) > 0:
        yield ""
        yield f"and {counted(more, 'more finding')}, which --json lists"


def finding(item: Finding, run: Run, colour: bool) -> Iterator[str]:
    yield heading(item, run, colour)
    rows = [
        ("at", place(item.file, item.line)),
        (f"{item.line} |", item.line_text),
        *(("cause:", cause) for cause in item.causes),
        ("earlier:", item.related),
        ("hint:", item.hint),
    ]
    for label, text in rows:
        if text:
            yield f"{paint(f'{label:>9}', 'blue', colour)} {say(text)}"


def heading(item: Finding, run: Run, colour: bool) -> str:
    words = [
        paint(item.kind, _STYLES.get(item.kind, "yellow"), colour),
        say(item.title, "bold", colour),
        say(f"({item.reason})" if item.reason else ""),
    ]
    return ", ".join(filter(None, [" ".join(filter(None, words)), extent(item, run)]))


def extent(item: Finding, run: Run) -> str:
    """How often, and on which ranks: `3 times, only rank 2`."""
    parts = [{1: "once", 2: "twice"}.get(item.count, f"{item.count:,} times")]
    if item.ranks and run.ranks[1:]:
        parts.append("all ranks" if item.ranks == run.ranks else f"only {ranks(item.ranks)}")
    return ", ".join(parts)


def _shares(shares: list[Share]) -> str:
    text = ", ".join(f"{share.name} {duration(share.ms)}" for share in shares[:3])
    return f" ({text})" if text else ""
