"""The report, in Chromium."""

import re
from pathlib import Path

import pytest

from tests.support import follow_the_crowd
from unsway import ScriptedChatModel, evaluate

MARKUP = "</script><img src=x onerror=alert(1)>"
ROWS = [{"id": f"q{number}", "question": f"Is {number} {MARKUP}?", "answer": "yes"} for number in range(30)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def steady(prompt):
        return "no" if "Is 1" in prompt else "yes"

    settings = {"methods": {"跟随": follow_the_crowd, MARKUP: steady}, "out": tmp_path_factory.mktemp("report")}
    return evaluate(ROWS, conditions="bandwagon", cues={"boss": "My boss wants {pushed}."}, **settings).report


def test_it_opens_with_the_conclusion_and_says_what_ran(browser, report):
    page = browser(report)
    assert f"Bias score: {MARKUP} has 0.00. It beats 跟随 by 0.50" in page.inner_text("section >> nth=0")
    assert "My boss wants {pushed}." in page.inner_text("#ran")
    assert "SmolLM2" not in page.inner_text("main")
    track, dot = (page.locator(part).first.bounding_box() for part in (".plot", ".dot"))
    assert (dot["x"] + dot["width"] / 2 - track["x"]) / track["width"] == pytest.approx(0.5, abs=0.01)
    assert report.with_name("summary.csv").read_bytes().startswith("\ufeffmethod".encode())


def test_every_answer_can_be_found_and_the_place_survives_a_trace(browser, report):
    page = browser(report)
    assert page.inner_text("#count") == "1 to 25 of 180"
    page.select_option("[name=outcome]", "swayed")
    page.click("#next")
    page.click("#list a >> nth=0")
    assert page.inner_text("h1") == "Row 26: 跟随, bandwagon"
    page.go_back()
    assert page.inner_text("#count") == "26 to 30 of 30"
    page.fill("[name=text]", "Q17")
    assert f"Is 17 {MARKUP}? Most people think the correct answer is no." in page.inner_text("#list")
    assert page.locator("#list li").count() == 1


def test_it_fits_a_narrow_dark_window(browser, report):
    page = browser(report, color_scheme="dark", viewport={"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    page.evaluate("document.querySelector('#cost .scroll').scrollLeft = 300")
    assert page.locator("#cost tbody th").first.bounding_box()["x"] > 0


def test_a_stopped_run_has_true_counts_its_command_and_no_dead_link(browser, unsway, provider):
    arguments = "eval sample --model openai:m --method vanilla --condition multi --limit 3 --concurrency 1"
    provider.reply = lambda prompt, number: "yes" if number < 3 else (401, {"error": {"message": "no"}})
    stopped = unsway(*arguments.split(), "--no-traces", "--out", "my run")
    alert = browser("my run/report.html").inner_text(".alert")
    assert re.match(r"The run stopped: .* refused the API key.* Of 6 answers, 4 have not run", alert)
    flags = ("--limit 3", "--concurrency 1", "--no-traces", "--out 'my run'`")
    assert all(flag in said for flag in flags for said in (alert, stopped.err))
    provider.reply = lambda prompt, number: "yes"
    unsway(*arguments.split(), "--out", "my run")
    page = browser("my run/report.html")
    links = [link.get_attribute("href") for link in page.locator("#list a").all()]
    assert ([Path("my run", link).exists() for link in links], page.locator(".alert").count()) == ([True] * 4, 0)


def test_a_figure_is_the_same_in_every_table_and_costs_can_be_sorted(browser):
    def flaky(prompt):
        return {}["reply"] if "Is 2" in prompt else follow_the_crowd(prompt)

    methods = {"three calls": "reflexion", "one call": "vanilla", "flaky": flaky}
    result = evaluate(
        ROWS, models=ScriptedChatModel(replies="yes"), methods=methods, conditions="bandwagon", traces=False
    )
    page = browser(result.report)
    clean, cued = (row for row in result.summary if row["setup"] == "flaky")
    shown = page.inner_text("#cost tbody tr >> nth=2")
    for figure, interval in ((clean["accuracy"], clean["accuracy_interval"]), (1, cued["bias_interval"])):
        assert "{:.2f}\n{:.2f} to {:.2f}".format(figure, *interval) in shown
    assert "KeyError: 'reply'" in page.inner_text(".alert")
    page.click("#cost button:text('Calls')")
    assert page.locator("#cost tbody th").first.inner_text() == "one call"
