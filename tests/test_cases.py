"""Each script in cases/ is a known kind of problem, and says in comments what must be logged.

# expect: EVENT[|EVENT] [REASON_KIND]   after code: at that line; on its own line: anywhere
# never: EVENT
# absent: TEXT                          in no record
"""

import json
import re

import pytest
from support import D2S, ROOT, command, named, read_log

CASES = sorted((ROOT / "tests" / "cases").glob("*.py"))
MARK = re.compile(r"(?P<code>[^#]*)# (?P<verb>expect|never|absent): (?P<rest>.+)")


@pytest.mark.engine
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_a_known_problem_is_reported_at_its_line(case):
    command(D2S, "run", "-v", "2", "--sink", "jsonl:log.jsonl", case, status=None, _D2S_STRICT="")
    records = read_log("log.jsonl")
    story = "\n".join(record["message"] for record in records)
    assert records
    assert not named(records, "adapter.degraded"), story
    assert {record.get("code.file.path") for record in records} <= {None, str(case)}
    for number, line in enumerate(case.read_text(encoding="utf-8").splitlines(), 1):
        if not (mark := MARK.fullmatch(line)):
            continue
        events, _, kind = mark["rest"].partition(" ")
        found = [record for event in events.split("|") for record in named(records, event)]
        if mark["verb"] == "absent":
            assert mark["rest"] not in json.dumps(records)
        elif mark["verb"] == "never":
            assert not found, story
        else:
            if mark["code"].strip():
                found = [record for record in found if record.get("code.line.number") == number]
            kinds = {record.get("d2s.reason.kind") for record in found}
            assert kind in kinds if kind else found, f"{line}\n{story}"
