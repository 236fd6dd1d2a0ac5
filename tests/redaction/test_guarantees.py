"""`literals` and `source` are guarantees: nothing that they cover reaches any field of a record."""

import ast
import contextlib
import logging
import signal

import pytest
import structlog
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import named

from d2s_logging import (
    RedactionFilter,
    RedactionProcessor,
    configure,
    conversion,
    redact,
    translator,
)
from d2s_logging._model.fields import FIELDS, Sensitivity
from d2s_logging._redaction import Mode, Policy, redact_fields

# Ordinary words, which `secrets` has no reason to mask.
DATA, NAME, NUMBER = "walrus", "kestrel", 918273645

many = settings(
    derandomize=True,
    max_examples=50,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
noise = st.lists(
    st.sampled_from([*"'\"\\#{}()\n\r\t :=%é密", "'''", '"""', "can't", "password=", "[REDACTED]"]),
    max_size=4,
).map("".join)
values = st.builds(f"{{}}{DATA}{{}}{DATA}{{}}".format, noise, noise, noise)


def quoted(value, prefix, quote):
    body = value.replace("\\", "\\\\").replace(quote[0], "\\" + quote[0]).replace("\r", "\\r")
    if len(quote) == 1:
        body = body.replace("\n", "\\\n")
    if "b" in prefix.lower():
        body = body.encode("ascii", "replace").decode()
    if "f" in prefix.lower():
        other = "'" if quote[0] == '"' else '"'
        body = body.replace("{", "{{").replace("}", "}}") + f"{{x[{other}{DATA}{other}]!r:>{{n}}}}"
    return prefix + quote + body + quote


literals = st.builds(
    quoted,
    values,
    st.sampled_from(["", "", "r", "b", "Rb", "u", "f", "rF"]),
    st.sampled_from(["'", '"', "'''", '"""']),
)
comments = values.map(lambda value: "#" + value.replace("\n", " ").replace("\r", " "))
statements = st.builds(
    str.format,
    st.sampled_from(
        [
            *("{0}", "{2}\n    pass", "y = {0} {2}", "y = g({0},{1})", "y = [{0}, {2}\n{1}]"),
            *("y = {0}if x else {1}", "assert x, {0}", "y = {{{0}:{1}}}", "password = {0}+{1}"),
        ]
    ),
    literals,
    literals,
    comments,
)
programs = st.lists(statements, min_size=1, max_size=4).map(
    lambda body: "\n    ".join(["def f(x, n):", *body, f"return {NAME}(x)\n"])
)


@pytest.fixture
def everything(records):
    """The text of all that a sink or a handler has been given since the last call."""
    handled, handler = [], logging.Handler()
    handler.emit = lambda record: handled.append(vars(record))
    logging.getLogger("d2s").addHandler(handler)
    configure(verbosity=3, code_level="all", sinks=["logging"])

    def take():
        assert len(records) == len(handled) > 0
        text = repr([records, handled])
        records.clear()
        handled.clear()
        return text

    return take


@many
@given(programs)
def test_literals_leaves_code_that_parses_with_its_names_and_lines(program):
    stripped = redact(program, "literals")
    assert DATA not in stripped
    assert ast.parse(stripped).body[0].end_lineno == ast.parse(program).body[0].end_lineno
    assert stripped.endswith(f"    return {NAME}(x)\n")
    assert redact(stripped, "literals") == stripped


@many
@given(programs, st.integers(0, 400))
def test_literals_holds_for_code_that_is_cut_short(program, end):
    assert DATA not in redact(program[:end], "literals")


@pytest.mark.parametrize(
    "code",
    [
        f'f"{{x["{DATA}"]}} {DATA} {{f"{{y:{DATA}}}"}}"',
        f'f"{{x  # {DATA}\n}}{DATA}"',
        f"t'{DATA}{{x}}'",
        f'{DATA} ends here."""\nreturn x',
    ],
)
def test_literals_holds_for_newer_syntax_and_the_tail_of_a_docstring(code):
    assert DATA not in redact(code, "literals")


@pytest.mark.parametrize("mode", ["literals", "source"])
@many
@given(program=programs, value=values)
def test_no_literal_comment_or_argument_reaches_any_field(everything, mode, program, value):
    configure(redact=mode)
    bound = structlog.contextvars.bound_contextvars(user=value, batch={value: [NUMBER]})
    with bound, contextlib.suppress(ValueError), conversion("f") as c:
        c.source(program)
        c.transformed("Tree", ast.parse(program))
        c.transformed("Lazy", lambda: program + program)
        c.skipped("g", f"it got {value}")
        translator.log_transformed_code(1, ast.parse(program), "Tree")
        translator.log(1, "got %s, %r and %d", value, [value], NUMBER, extra={"given": value})
        translator.warn("too few: %s", value, NUMBER, exc_info=KeyError(value))
        raise ValueError(value, NUMBER, program)
    text = everything()
    assert DATA not in text
    assert str(NUMBER) not in text
    assert (NAME in text) == (mode == "literals")


@pytest.mark.parametrize("mode", ["literals", "source"])
@many
@given(value=values)
def test_no_argument_reaches_any_field_of_the_applications_record(mode, value):
    error = ValueError(value)
    record = logging.makeLogRecord(
        {"msg": "%s %d", "args": (value, NUMBER), "exc_info": (ValueError, error, None), "a": value}
    )
    RedactionFilter(mode).filter(record)
    text = repr(vars(record)) + logging.Formatter().format(record)
    assert DATA not in text
    assert str(NUMBER) not in text


def test_source_keeps_names_places_kinds_sizes_and_hashes(records):
    configure(redact="source")
    with conversion("f") as c:
        c.source("x = 1")
        c.skipped("g", "generator")
    source, skipped, _ = records
    assert (source["code.function.name"], source["code.file.path"]) == ("f", __file__)
    assert (source["d2s.code.size"], len(source["d2s.code.hash"])) == (5, 16)
    assert (source["d2s.redaction.withheld"], source.get("d2s.code.text")) == ("mode", None)
    assert (skipped["d2s.callable.name"], skipped["d2s.reason.kind"]) == ("g", "generator")


@pytest.mark.parametrize("mode", ["secrets", "literals", "source"])
def test_no_hash_or_size_lets_a_reader_guess_a_secret(records, mode):
    configure(redact=mode)
    for secret in ("plum7", "Otter7vex"):
        with conversion("f") as c:
            c.source(f"password = '{secret}'")
    sources = named(records, "source.captured")
    assert len({(record["d2s.code.hash"], record["d2s.code.size"]) for record in sources}) == 1


def test_under_source_no_hash_or_size_depends_on_a_number(records):
    configure(redact="source")
    for number in ("739182", "7", "0x1F", "1_000.5e-3", ".5j", "0b101", "True"):
        with conversion("f") as c:
            c.source(f"ok = code2 == {number}")
    sources = named(records, "source.captured")
    assert len({(record["d2s.code.hash"], record["d2s.code.size"]) for record in sources}) == 1


@pytest.mark.parametrize("message", [ValueError(DATA), [DATA, NUMBER], NUMBER, {"event": [DATA]}])
def test_an_object_that_is_given_as_the_message_is_a_value(everything, message):
    record = logging.makeLogRecord({"msg": message})
    for mode in ("secrets", "literals"):  # the first turns it into text
        RedactionFilter(mode).filter(record)
    logging.getLogger("d2s").addFilter(RedactionFilter("literals"))
    translator.error(message)
    translator.log(1, message)
    text = everything() + repr(vars(record))
    assert DATA not in text
    assert str(NUMBER) not in text


# For each sensitivity: the strictest mode that keeps a bare word. docs/redaction.md has this table.
KEPT_UNTIL = {
    Sensitivity.FIXED: Mode.SOURCE,
    Sensitivity.NAME: Mode.SOURCE,
    Sensitivity.CODE: Mode.LITERALS,
    Sensitivity.MESSAGE: Mode.LITERALS,
    Sensitivity.TEXT: Mode.SECRETS,
    Sensitivity.VALUE: Mode.SECRETS,
    Sensitivity.ELEMENT: Mode.SECRETS,
}


@pytest.mark.parametrize("mode", Mode)
def test_each_field_is_kept_as_its_declaration_says(mode):
    for key, field in FIELDS.items():
        if not key.startswith("d2s.redaction."):
            kept = NAME in str(redact_fields({key: NAME}, Policy(mode)))
            assert kept == (mode <= KEPT_UNTIL[field.sensitivity]), key


@pytest.mark.parametrize("ours", [{}, {"d2s.schema": 1, "otel.event.name": "d2s.cache.hit"}])
def test_a_filter_withholds_a_key_of_ours_that_is_not_declared(ours):
    record = logging.makeLogRecord(ours | {"msg": "x", "d2s.new.key": DATA})
    RedactionFilter().filter(record)
    assert DATA not in repr(vars(record))
    assert vars(record)["d2s.redaction.withheld"] == "undeclared"


@pytest.mark.parametrize(
    "call",
    [
        lambda value: RedactionFilter().filter(logging.makeLogRecord({"msg": value})),
        lambda value: RedactionFilter().filter(logging.makeLogRecord({"extra": value})),
        lambda value: RedactionProcessor()(None, "info", {"event": "x", "extra": value}),
        lambda value: translator.error("%s", value),
    ],
)
def test_a_signal_handlers_exception_gets_through(call):
    class Interrupted:
        def __repr__(self):
            signal.raise_signal(signal.SIGUSR1)

    def handler(number, frame):
        raise ValueError("preempted")

    earlier = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(ValueError, match="preempted"):
            call(Interrupted())
    finally:
        signal.signal(signal.SIGUSR1, earlier)
