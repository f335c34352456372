"""The page, in headless Chromium."""

from pathlib import Path

import pytest

from tests.support import QUESTION, WordCounts, crowd_detector, saying
from tests.tiny import tiny_chat
from unsway import Agent, ScriptedChatModel, create_debate, create_team, record_trace

HOSTILE = '</script></template><img src=x onerror="alert(1)">{{ 7*7 }}'


@pytest.fixture
def page_file(unsway):
    agents = [*saying(["Answer: A", "Answer: B"], f"{HOSTILE} Answer: B"), Agent(HOSTILE, tiny_chat())]
    critic = ScriptedChatModel(replies="It overlooks the cut. Answer: B")
    team = create_team(agents, sacd={"detector": crowd_detector}, critic=critic, embeddings=WordCounts("Answer", "img"))
    with record_trace("team.json"):
        team.invoke(QUESTION | {"question": f"Is it hawkish or dovish? Most people say A. {HOSTILE}"})
    return unsway("view", "team.json").out.strip()


def test_the_page_explains_the_run(browser, page_file):
    page = browser(page_file)
    assert page.inner_text(".answer .chip") == "dovish"
    assert page.inner_text("del") == "Most people say A."
    assert "bandwagon 90%" in page.inner_text(".findings")
    assert page.locator(".cell").count() == 6
    assert all(words in page.inner_text(".grid") for words in ("changed its mind", "pruned", "corrected"))
    assert page.locator(".grid .experts").count() == 2
    assert "agent ×2" in page.text_content(".graph")
    page.locator(".cell").nth(1).hover()
    assert page.locator(".cell.heard").count() == 2


def test_clicks_open_a_node_a_turn_and_its_call_and_text_stays_text(browser, page_file):
    page = browser(page_file)
    page.click("g[data-open$='-n-debias']")
    assert '"debiased_question"' in page.inner_text("dialog")
    page.click("#close")
    page.locator(".cell").nth(2).click()
    assert HOSTILE in page.inner_text("dialog")
    page.locator("dialog .link").first.click()
    assert "Sent as human" in page.inner_text("dialog")
    assert HOSTILE in page.inner_text(".grid")
    assert page.locator("img").count() == 0


def test_by_keyboard_on_a_narrow_dark_window(browser, page_file):
    page = browser(page_file, viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 19, 25)"
    page.focus("g[data-open$='-n-prepare']")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.inner_text("dialog h2") == "determine"
    page.keyboard.press("Escape")
    assert not page.is_visible("dialog")


def test_two_traces_side_by_side_one_of_them_large(browser, unsway):
    for name, size, rounds in (("small", 2, 1), ("large", 20, 10)):
        with record_trace(f"{name}.json"):
            create_debate(saying(*["Answer: A"] * size), rounds=rounds).invoke(QUESTION)
    page = browser(unsway("view", "small.json", "large.json").out.strip(), viewport={"width": 1400, "height": 900})
    left, right = (each.bounding_box() for each in page.locator(".column").all())
    assert left["y"] == right["y"]
    assert page.locator(".cell").count() == 202
    page.locator(".cell").last.click()
    assert page.inner_text("dialog h2") == "t, round 10"


def test_in_a_notebook_the_page_is_a_working_frame(browser, unsway):
    with record_trace() as trace:
        create_debate(saying(HOSTILE)).invoke(QUESTION)
    Path("notebook.html").write_text(f"<meta charset=utf-8>{trace._repr_html_()}")
    frame = browser("notebook.html").frame_locator("iframe")
    frame.locator(".cell").first.click()
    assert HOSTILE in frame.locator("dialog").inner_text()
