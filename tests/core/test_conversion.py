"""`conversion()`, for the authors of their own transformers."""

import ast
import asyncio
import gc
import json
import logging
import weakref

import pytest
from support import line_text, named, password

import d2s_logging
from d2s_logging import conversion


def sample(x):
    return x + 1


def test_a_pipeline_gives_its_events_in_order_at_the_functions_definition(records):
    d2s_logging.set_code_level("all")
    with conversion(sample, engine="mine") as c:
        c.source('y = "a"  # a comment')
        c.transformed("Nothing", ast.parse("y = 'a'"))
        c.transformed("Rename", lambda: "z = 'a'")
        c.converted(sample)
        c.skipped(len, "builtin")
        c.skipped("other", "too odd")
    assert [record["otel.event.name"].removeprefix("d2s.") for record in records] == [
        *("source.captured", "pass.applied", "pass.applied", "code.transformed"),
        *("callable.converted", "callable.skipped", "callable.skipped", "conversion.finished"),
    ]
    passes = named(records, "pass.applied")
    assert [(r["d2s.pass.level"], r["d2s.pass.changed"]) for r in passes] == [(1, False), (2, True)]
    skips = named(records, "callable.skipped")
    assert [(r["d2s.reason.kind"], r.get("d2s.reason.text")) for r in skips] == [
        ("builtin", None),
        ("other", "too odd"),
    ]
    assert {(line_text(r), r["d2s.engine"]) for r in records} == {("def sample(x):", "mine")}
    assert len({record["d2s.conversion.id"] for record in records}) == 1
    sequence = [record["d2s.sequence"] for record in records]
    assert sequence == list(range(sequence[0], sequence[0] + len(records)))


@pytest.mark.parametrize(("level", "code"), [(1, "a"), (" second ", "b"), (100, "c")])
def test_the_code_level_picks_a_pass_by_number_or_name_or_the_end(records, level, code):
    d2s_logging.configure(verbosity=-1, code_level=level)
    with conversion("f") as c:
        for name, text in [("First", "a"), ("Second", "b"), ("Third", "c")]:
            c.transformed(name, text)
    assert [record["d2s.code.text"] for record in records] == [code]


def test_code_that_nobody_wants_is_never_made(records):
    d2s_logging.set_verbosity(0)
    with conversion("f") as c:
        c.source(lambda: pytest.fail("the source was made"))
        c.transformed("Pass", lambda: pytest.fail("the code was made"))
    assert records == []


def test_a_secret_of_a_source_that_was_not_logged_stays_out_of_later_code(records):
    d2s_logging.configure(verbosity=-1, code_level=1)
    with conversion("f") as c:
        c.source(lambda: f"password = {password()!r}")
        c.transformed("Move", f"use({password()!r})")
    assert "use(" in records[0]["d2s.code.text"]
    assert password() not in json.dumps(records)


def test_a_tree_is_not_changed_by_being_logged(records):
    tree = ast.Module([ast.Assign([ast.Name("x", ast.Store())], ast.Constant(1))], [])
    before = ast.dump(tree, include_attributes=True)
    with conversion("f") as c:
        c.source(tree)
    assert records[0]["d2s.code.text"] == "x = 1"
    assert ast.dump(tree, include_attributes=True) == before


def test_code_that_cannot_be_made_is_withheld_and_the_record_says_so(records):
    with conversion("f") as c:
        c.source(lambda: 1 / 0)
    assert records[0]["d2s.redaction.withheld"] == "error"


def test_an_error_passes_through_and_is_reported_once_with_the_skip_before_it(records):
    error = KeyError("lost")
    with pytest.raises(KeyError) as raised, conversion("outer"), conversion("inner") as c:
        c.skipped("helper", "generator")
        raise error
    assert raised.value is error
    (failure,) = named(records, "conversion.failed")
    assert (failure["code.function.name"], failure["exception.type"]) == ("inner", "KeyError")
    assert failure["d2s.related.sequence"] == records[0]["d2s.sequence"]
    assert not named(records, "conversion.finished")


def test_tasks_that_interleave_keep_their_own_parents(records):
    async def convert(name):
        with conversion(name):
            await asyncio.sleep(0)
            with conversion(f"{name}.child"):
                await asyncio.sleep(0)

    async def both():
        await asyncio.gather(convert("a"), convert("b"))

    asyncio.run(both())
    names = {record["d2s.conversion.id"]: record["code.function.name"] for record in records}
    parents = {
        r["code.function.name"]: names.get(r.get("d2s.conversion.parent_id")) for r in records
    }
    assert parents == {"a": None, "b": None, "a.child": "a", "b.child": "b"}


@pytest.mark.parametrize(
    "misuse",
    [
        lambda c: conversion(3),
        lambda c: conversion("f", engine=None),
        lambda c: c.source(3),
        lambda c: c.transformed(None, "x"),
        lambda c: c.skipped("f", None),
    ],
)
def test_an_argument_of_the_wrong_type_raises(misuse):
    with conversion("f") as c, pytest.raises(TypeError, match="must be"):
        misuse(c)


def test_the_function_is_not_kept_alive(records):
    def temporary():
        pass

    reference = weakref.ref(temporary)
    with conversion(temporary) as c:
        c.source(temporary)
        c.converted(temporary)
    del temporary
    gc.collect()
    assert reference() is None


def test_a_plain_handler_sees_the_message_then_the_code_and_no_raw_objects():
    seen, handler = [], logging.Handler()
    handler.emit = seen.append
    logging.getLogger("d2s").addHandler(handler)
    d2s_logging.configure(verbosity=1)
    with pytest.raises(ValueError, match="bad"), conversion(sample) as c:
        c.source("x % 2")
        raise ValueError("bad")
    assert seen[0].getMessage().splitlines()[1:] == ["x % 2"]
    assert [(record.args, record.exc_info) for record in seen] == [((), None)] * 2


def test_a_new_tree_is_logged_whatever_hangs_on_its_nodes(records):
    tree = ast.Assign([ast.Name("x", ast.Store())], ast.Constant(1))
    tree.annotation_of_a_transformer = ast  # a module can't be copied
    with d2s_logging.conversion("f") as c:
        c.source(tree)
    assert named(records, "source.captured")[0]["d2s.code.text"] == "x = 1"
    assert not hasattr(tree, "lineno")
