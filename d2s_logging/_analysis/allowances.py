"""Holds the findings in some records against those that a team has accepted."""

import dataclasses
import math
from collections.abc import Iterable, Mapping

from d2s_logging._analysis import Analysis, finding_text, phrases, verdict_text
from d2s_logging._analysis.findings import Finding
from d2s_logging._analysis.verdict import Run
from d2s_logging._model.fields import Fields

Allowances = str | Iterable[str] | Mapping[str, int]


def objections(records: list[Fields], allow: Allowances) -> str:
    """What `d2s show` would say of the findings that aren't allowed, or nothing if all are."""
    left = _limits(allow)
    analysis = Analysis(room=10**9)
    analysis.extend(records)
    lines = []
    for run in analysis.runs():
        new = [item for item in run.findings if not _allowed(item, left)]
        if new:
            lines += _complaint(dataclasses.replace(run, findings=new))
    return "\n".join(lines)


def _limits(allow: Allowances) -> dict[str, float]:
    entries = [allow] if isinstance(allow, str) else allow
    limits = dict(entries) if isinstance(entries, Mapping) else dict.fromkeys(entries, math.inf)
    for words, limit in limits.items():
        if not isinstance(words, str) or not isinstance(limit, int | float):
            raise TypeError(f"allow takes strings, or a mapping from them to counts, not {allow!r}")
        if not words.strip():
            raise ValueError("allow has an empty entry, which would allow every finding")
    # The narrowest entry is used up first.
    return dict(sorted(limits.items(), key=lambda entry: -len(entry[0].split())))


def _allowed(item: Finding, left: dict[str, float]) -> bool:
    """Takes the finding's occurrences from the entries whose every word describes it."""
    if item.kind == "warning":
        return True
    names = [name for name in (item.function, item.callable) if name]
    terms = [item.kind, item.reason or "", *names, *(name.rpartition(".")[2] for name in names)]
    terms += [phrases.place_name(item.file), phrases.place_name(item.file, item.line)]
    known = set(" ".join(terms).casefold().split())
    wanted: float = item.count
    for words, limit in left.items():
        if known.issuperset(words.casefold().split()):
            taken = min(limit, wanted)
            left[words], wanted = limit - taken, wanted - taken
    return wanted <= 0


def _complaint(run: Run) -> list[str]:
    entries: dict[str, int] = {}
    for item in run.findings:
        words = " ".join(filter(None, [item.kind, item.reason, item.callable or item.function]))
        entries[words] = entries.get(words, 0) + item.count
    return [
        f"d2s: {phrases.counted(len(run.findings), 'finding')} not allowed",
        *verdict_text.verdict(run, False),
        *finding_text.findings(run.findings, run, False),
        "",
        f"To accept {'them' if run.findings[1:] else 'it'}, add to allow: {entries!r}",
    ]
