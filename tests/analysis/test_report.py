import os
import shutil

import pytest
from analysis.logs import SOURCE, a_break, a_pass, a_run, d2s, record, write

from d2s_logging._model.events import Event
from d2s_logging._model.fields import Key

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1400,1000"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from selenium import webdriver

    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and driver, "install chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.arguments.extend([*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('user')}"])
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


class Page:
    def __init__(self, browser, path):
        self.browser, self.path = browser, path

    def open(self, records):
        d2s("report", write(self.path.with_suffix(".jsonl"), records), "-o", self.path)
        self.browser.get(self.path.as_uri())

    def visible(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())",
            selector,
        )

    def texts(self, selector):
        return [" ".join(element.text.split()) for element in self.visible(selector)]

    def click(self, selector, words):
        next(element for element in self.visible(selector) if words in element.text).click()


@pytest.fixture
def page(browser, tmp_path):
    """Whatever a test does, the page loads nothing and logs no error."""
    yield Page(browser, tmp_path / "report.html")
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


@pytest.mark.system
def test_the_page_opens_with_the_verdict_and_the_findings(page):
    page.open(a_run())
    assert page.texts(".tile") == [
        *("2 functions converted", "1 graph captured", "5 breaks"),
        *("0 fallbacks", "1 recompile", "0 failures"),
    ]
    first, second = page.texts(".finding")
    assert first.startswith("break in Net.forward data_dependent_branch 5 times")
    assert "model.py:12 if y.sum() > 0: cause the condition is a tensor hint" in first
    assert "argument x: shape [3] → [5]" in second


@pytest.mark.system
def test_the_timeline_nests_conversions_and_leaves_out_the_gaps(page):
    later = record(
        Event.FINISHED, conversion="c3", duration=100, timestamp="2026-03-01T10:05:01.1Z"
    )
    page.open([*a_run(), later])
    assert page.texts(".timeline [data-search] .name") == ["Net.forward", "helper", "Net.forward"]
    axis = page.visible(".track")[0].rect
    spans = [
        [round(200 * pixels / axis["width"]) for pixels in (bar["x"] - axis["x"], bar["width"])]
        for bar in (element.rect for element in page.visible(".track span"))
    ]
    assert spans == [[0, 100], [50, 30], [100, 100]]
    page.click("summary.bar .figure", "100 ms")
    assert "helper" not in page.texts(".timeline .name")


@pytest.mark.system
def test_a_finding_leads_to_its_marked_line(page):
    page.open(a_run())
    page.click(".functions > nav a", "helper")
    assert page.texts(".marked") == []
    page.click(".finding a", "model.py:12")
    page.browser.execute_async_script("requestAnimationFrame(arguments[0])")
    assert page.texts(".marked:target") == ["if y.sum() > 0:"]
    assert page.texts(".marked + .remark")[0].startswith("break in Net.forward")


@pytest.mark.system
def test_passes_show_side_by_side_and_unchanged_ones_are_folded(page):
    page.open(a_run())
    assert page.texts(".passes nav a") == ["2 IfElse 2.0 ms +1 −1", "3 Call 3.0 ms +1 −1"]
    assert page.texts(".changed .line") == ["if y.sum() > 0:", "if _jst.cond(y.sum() > 0):"]
    page.click(".passes nav a", "Call")
    old, new = page.visible(".changed .line")
    assert (old.text.strip(), new.text.strip()) == ("y = helper(x)", "y = _jst.call(helper)(x)")
    assert old.rect["y"] == new.rect["y"] and old.rect["x"] < new.rect["x"]
    assert "".join(page.texts(".new .w")) == "_jst.call()"
    assert page.texts(".unchanged div") == []
    page.click(".unchanged summary", "1 unchanged pass")
    assert page.texts(".unchanged div") == ["1 Return 1.0 ms"]


@pytest.mark.system
def test_search_keeps_what_matches_and_opens_the_pass_that_holds_it(page):
    page.open(a_run())
    (search,) = page.visible("#search")
    search.send_keys("NP.tanh(x")
    assert page.texts(".functions > nav a") == ["helper"]
    assert page.texts(".finding") == []
    assert page.texts("h2") == ["Functions"]
    search.clear()
    search.send_keys("_jst.call(\n")
    assert page.texts("#matches") == ["1 of 1"]
    assert page.texts(".changed .new") == ["y = _jst.call(helper)(x)"]
    assert (
        page.browser.execute_script("return `${[...CSS.highlights.get('match')]}`") == "_jst.call("
    )
    search.send_keys("\ue003" * len("_jst.call("))  # backspace
    assert len(page.texts(".finding")) == 2


@pytest.mark.system
def test_logged_text_stays_text(page):
    text = "\"'></code></script></title><img src=x><u>{{ 6 * 7 }}&amp;\u202e"
    fixed = Key.EVENT, Key.TIMESTAMP, Key.CODE_LANGUAGE
    page.open(
        {k: f"{v}{text}" if isinstance(v, str) and k not in fixed else v for k, v in fields.items()}
        for fields in a_run(hint="hint", exception_stack="stack")
    )
    count = "return document.querySelectorAll('img, u, script').length"
    assert page.browser.execute_script(count) == 1  # the page's own script
    spelled = text.replace("\u202e", "\\u202e")
    for selector in (".finding h3", ".finding dd", ".source .line", ".calls li", ".passes nav a"):
        assert any(spelled in shown for shown in page.texts(selector)), selector


@pytest.mark.system
def test_the_page_follows_the_light_or_dark_setting(page):
    page.open(a_run())
    colours = {}
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        style = page.visible("body")[0].value_of_css_property
        colours[scheme] = [
            int(style(name)[5:].split(",")[0]) for name in ("color", "background-color")
        ]
    assert colours["dark"][1] < 50 < 200 < colours["dark"][0]
    assert colours["light"][0] < 50 < 200 < colours["light"][1]


def html_of(tmp_path, records):
    d2s("report", write(tmp_path / "run.jsonl", records), "-o", tmp_path / "new" / "report.html")
    return (tmp_path / "new" / "report.html").read_text(encoding="utf-8")


def test_each_run_has_a_section_that_says_what_its_log_lacks(tmp_path):
    html = html_of(tmp_path, [*a_run(), record(Event.FAILED, run="run-b", verbosity=0)])
    first, second = html.split("Run 2 of 2")
    assert "not logged" not in first
    assert "<b>?</b> breaks not logged" in second


def test_long_unchanged_stretches_of_a_diff_are_folded(tmp_path):
    source = SOURCE + "".join(f"x{n} = {n}\n" for n in range(20))
    records = [record(Event.SOURCE, code=source), *a_pass(1, "End", f"{source}done = 1\n")]
    assert "<summary>19 unchanged lines</summary>" in html_of(tmp_path, records)


def test_a_page_of_a_log_that_is_too_large_says_what_it_leaves_out(tmp_path):
    records = [record(Event.FINISHED, duration=1, conversion=f"c{n}") for n in range(2100)]
    html = html_of(tmp_path, [*records, a_break()])
    assert "in 2,100 conversions" in html
    assert "The log is large" in html


def test_a_page_has_the_latest_runs_and_first_the_functions_with_findings(tmp_path):
    records = [record(Event.FINISHED, run=f"run-{n}") for n in range(22)]
    records += [record(Event.FINISHED, run="run-21", function=f"f{n}") for n in range(600)]
    html = html_of(tmp_path, [*records, a_break(run="run-21", function="f599")])
    assert "the last 20 of the log&#39;s 22 runs" in html
    assert "Run run-1," not in html
    assert html.index("<h3>f599 ") < html.index("<h3>f0 ")
    assert "<h3>f598 " not in html
    assert "The log is large" in html


@pytest.mark.parametrize("output", ["run.log", "other.jsonl"])
def test_a_log_is_never_overwritten_by_a_page(tmp_path, output):
    log, other = write(tmp_path / "run.log", a_run()), write(tmp_path / "other.jsonl", a_run())
    before = log.read_bytes(), other.read_bytes()
    assert "names a log" in d2s("report", log, "-o", tmp_path / output, status=2)
    assert (log.read_bytes(), other.read_bytes()) == before


def test_an_output_that_cannot_be_written_gets_its_cause(tmp_path):
    log = write(tmp_path / "run.jsonl", a_run())
    assert "Can't write" in d2s("report", log, "-o", log / "report.html", status=2)
