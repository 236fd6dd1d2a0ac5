"""`d2s scrub`, on text logs and on JSON Lines."""

import gzip
import json
import lzma
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import D2S, command, password, python, read_log

from d2s_logging import configure, conversion, shutdown, translator
from d2s_logging._app.cli.scrub import scrub

SECRET = password()
APART = {"mix_stderr": False} if hasattr(CliRunner(), "mix_stderr") else {}  # before click 8.2
MASK = "[REDACTED-password]"
HEADER = "Mon Jan 05 10:00:00 Dynamic-to-Static INFO: (Level 1)"
TEXT = f"""{HEADER} Source code:
def f(x):
    password = '{SECRET}'
    return x

{HEADER} Transformed code:
__return_value_0 = '{SECRET}'
"""


def scrubbed(data, *flags):
    Path("given.log").write_bytes(data if isinstance(data, bytes) else data.encode())
    result = CliRunner(**APART).invoke(scrub, ["given.log", *flags], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout_bytes


def our_log(sink="jsonl:raw.jsonl", lines=0):
    configure(verbosity=2, code_level="all", redact="off", sinks=[sink])
    with conversion("f") as c:
        c.source(f"password = '{SECRET}'\n" + f"g('{SECRET}', 'walrus')\n" * lines)
        c.transformed("Move", f"kestrel('{SECRET}', 'walrus')")
        translator.warn("got %s", SECRET)
    shutdown()
    return Path("raw.jsonl").read_bytes()


def records_of(data):
    Path("clean.jsonl").write_bytes(data)
    return read_log("clean.jsonl")


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_text_log_changes_only_where_a_secret_stood(start, newline):
    text = start + TEXT.replace("\n", newline)
    assert scrubbed(text).decode() == text.replace(SECRET, MASK)
    assert scrubbed(text, "--redact", "LITERALS").decode() == text.replace(SECRET, "[REDACTED]")
    assert scrubbed(text, "--redact", "off").decode() == text


def test_source_keeps_only_the_headers_of_a_text_log():
    assert (
        scrubbed(TEXT, "--redact", "source").decode()
        == f"{HEADER} [REDACTED]\n\n{HEADER} [REDACTED]\n"
    )


def test_standard_input_is_read_and_the_environments_patterns_count():
    done = command(D2S, "scrub", stdin=TEXT + "ACME-42", D2S_REDACT_PATTERNS=r"ACME-\d+")
    assert done.stdout == TEXT.replace(SECRET, MASK) + "[REDACTED-pattern]"


def test_a_files_secret_is_masked_above_the_line_that_names_it():
    assert SECRET.encode() not in scrubbed(f"{HEADER} got {SECRET}\n{TEXT}")


def test_bytes_that_are_not_utf_8_and_an_empty_file_pass_through():
    assert scrubbed(b"\xff\xc3 pwd=" + SECRET.encode()) == b"\xff\xc3 pwd=" + MASK.encode()
    assert scrubbed(b"") == b""


@pytest.mark.parametrize("mode", ["secrets", "literals", "source"])
def test_our_json_lines_stay_valid_and_scrubbing_twice_changes_nothing(mode):
    raw = our_log()
    clean = scrubbed(raw, "--redact", mode)
    found = records_of(clean)
    assert [r["d2s.sequence"] for r in found] == [r["d2s.sequence"] for r in read_log("raw.jsonl")]
    assert {record["d2s.redaction.mode"] for record in found} == {mode}
    shown = [word.encode() in clean for word in (SECRET, "walrus", "kestrel")]
    assert shown == [False, mode == "secrets", mode != "source"]
    assert scrubbed(clean, "--redact", mode) == clean


def test_json_lines_with_a_bom_crlf_and_empty_lines_act_as_clean_ones():
    def saved_on_windows(data):
        return b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n")

    raw = our_log()
    assert scrubbed(saved_on_windows(raw)) == saved_on_windows(scrubbed(raw))


@pytest.mark.parametrize("mode", ["secrets", "literals", "source"])
def test_a_record_that_was_cut_short_leaks_nothing(mode):
    first, *rest = our_log().splitlines(keepends=True)
    cut = first[: first.index(SECRET.encode()) + len(SECRET)]
    clean = scrubbed(b"".join([cut, b"\n", *rest]), "--redact", mode)
    assert SECRET.encode() not in clean
    assert len(records_of(clean.partition(b"\n")[2])) == len(rest)


def test_chunks_are_joined_for_redaction_and_one_with_a_hole_is_withheld():
    lines = our_log("jsonl:raw.jsonl?chunk_bytes=2048", lines=200).splitlines(keepends=True)
    chunks = [
        record for record in records_of(scrubbed(b"".join(lines))) if "d2s.chunk.index" in record
    ]
    assert len(chunks) > 2
    code = "".join(chunk["d2s.code.text"] for chunk in chunks)
    assert code == f"password = '{MASK}'\n" + f"g('{MASK}', 'walrus')\n" * 200
    holed = records_of(scrubbed(b"".join(lines[:1] + lines[2:])))
    assert holed[-1]["d2s.redaction.withheld"] == "missing_chunks"
    assert SECRET not in str(holed)


def in_docker(raw):
    lines = raw.decode().splitlines(keepends=True)
    wrapped = [{"log": line, "stream": "stderr", "time": "2026-01-01T00:00:00Z"} for line in lines]
    return "".join(json.dumps(line) + "\n" for line in wrapped)


def as_search_response(raw):
    hits = [{"_id": "1", "_source": json.loads(line)} for line in raw.splitlines()]
    return json.dumps({"took": 1, "hits": {"total": {"value": len(hits)}, "hits": hits}})


def as_array(raw):
    return json.dumps([json.loads(line) for line in raw.splitlines()], indent=2)


@pytest.mark.parametrize("wrap", [gzip.compress, in_docker, as_search_response, as_array])
@pytest.mark.parametrize("mode", ["secrets", "source"])
def test_a_log_gives_the_same_records_in_any_envelope(wrap, mode):
    raw = our_log()
    plain = records_of(scrubbed(raw, "--redact", mode))
    assert records_of(scrubbed(wrap(raw), "--redact", mode)) == plain


def test_a_folder_is_read():
    Path("logs").mkdir()
    Path("logs/run.jsonl").write_bytes(raw := our_log())
    assert CliRunner(**APART).invoke(scrub, ["logs"]).stdout_bytes == scrubbed(raw)


def test_the_chunks_of_two_processes_with_one_pid_are_kept_apart():
    lines = our_log("jsonl:raw.jsonl?chunk_bytes=2048", lines=200).splitlines(keepends=True)
    process = json.loads(lines[0])["d2s.process.id"].encode()
    twins = [line.replace(process, b"0" * 16).replace(b"walrus", b"beluga") for line in lines]
    found = records_of(scrubbed(b"".join(a + b for a, b in zip(lines, twins, strict=True))))
    for own, word in ((process.decode(), "walrus"), ("0" * 16, "beluga")):
        chunks = [r for r in found if r["d2s.process.id"] == own and "d2s.chunk.index" in r]
        assert "".join(chunk["d2s.code.text"] for chunk in chunks).count(word) == 200


def test_an_undeclared_key_of_ours_is_withheld():
    record = json.loads(our_log().splitlines()[-1]) | {"d2s.new.key": "walrus"}
    [clean] = records_of(scrubbed(json.dumps(record)))
    assert ("walrus" in str(clean), clean["d2s.redaction.withheld"]) == (False, "undeclared")


def test_the_floor_and_the_modules_of_the_environment_count(monkeypatch):
    raw = our_log()
    monkeypatch.setenv("D2S_REDACT_MIN", "literals")
    assert b"walrus" not in scrubbed(raw, "--redact", "off")
    assert b"kestrel" in scrubbed(raw)
    monkeypatch.setenv("D2S_REDACT_MODULES", f"{__name__}=source,test_scrub=source")
    assert b"kestrel" not in scrubbed(raw)


def test_another_programs_json_stays_valid():
    line = json.dumps({"event": "login", "db": {"password": SECRET}, "step": 3})
    assert json.loads(scrubbed(line)) == json.loads(line.replace(SECRET, MASK))


@pytest.mark.parametrize(
    ("words", "variables", "told"),
    [
        (["missing.log"], {}, "Can't read missing.log: No such file"),
        (["log.xz"], {}, "log.xz is not UTF-8 text"),
        (["utf16.log"], {}, "utf16.log is UTF-16"),
        ([], {"D2S_REDACT_MODULES": "corp"}, "D2S_REDACT_MODULES: the mode of corp must be"),
        (["--redact", "all"], {}, "--redact must be off, secrets, literals or source"),
        ([], {"D2S_REDACT_PATTERNS": "("}, "D2S_REDACT_PATTERNS: '(' is not a valid"),
    ],
)
def test_bad_input_is_named_and_nothing_is_printed(words, variables, told):
    Path("log.xz").write_bytes(lzma.compress(TEXT.encode()))
    Path("utf16.log").write_text(TEXT, encoding="utf-16")
    result = CliRunner(**APART).invoke(scrub, words, env=variables)
    assert (result.exit_code, result.stdout) == (2, "")
    assert told in result.stderr


@pytest.mark.engine
def test_paddles_own_log_is_cleaned():
    program = f"""
        import paddle

        def f(x, password=None):
            token = "{SECRET[:6]}" "{SECRET[6:]}"
            if password != "{SECRET[::-1]}" and x.mean() > 0:
                x = x + len(token)
            return x

        paddle.jit.to_static(f, full_graph=True)(paddle.ones([2]))
    """
    raw = python(program, TRANSLATOR_VERBOSITY="3", TRANSLATOR_CODE_LEVEL="100").stderr
    assert min(raw.count(SECRET), raw.count(SECRET[::-1])) > 0
    clean = command(D2S, "scrub", stdin=raw).stdout
    assert [piece for piece in (SECRET[:6], SECRET[6:], SECRET[::-1]) if piece in clean] == []
    kept = [line for line in raw.splitlines() if "plum" not in line and SECRET[::-1] not in line]
    assert [line for line in clean.splitlines() if "[REDACTED" not in line] == kept
