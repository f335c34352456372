"""The page, in headless Chromium."""

from pathlib import Path

import pytest

from tests.support import QUESTION, SMALL_MODEL, WordCounts, crowd_detector, every_round, saying
from tests.tiny import tiny_chat
from unsway import Agent, ChatMoLaCE, ScriptedChatModel, create_debate, create_sacd, create_team, record_trace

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
    page.click("dialog .link >> text=Model call")
    assert "Sent as human" in page.inner_text("dialog")
    page.go_back()
    page.wait_for_selector("dialog h2 >> text=/^b, round 1$/")
    assert HOSTILE in page.inner_text(".grid")
    assert page.locator("img").count() == 0


def test_by_keyboard_on_a_narrow_dark_window(browser, page_file):
    page = browser(page_file, viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 19, 25)"
    page.focus("g[data-open$='-n-prepare']")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert page.inner_text("dialog h2") == "determine"
    page.keyboard.press("Escape")
    assert not page.is_visible("dialog")


def test_a_large_debate_keeps_its_headers_and_is_one_tab_stop(browser, unsway):
    with record_trace("large.json"):
        every_round(saying(*["**Yes.** [See](http://a.test) ![](http://a.test/i)\nAnswer: A"] * 20), rounds=10).invoke(
            QUESTION
        )
    page = browser(unsway("view", "large.json").out.strip(), viewport={"width": 1366, "height": 768})
    assert page.locator("main :is(button, g)[tabindex='0']").count() == 3
    page.locator(".cell").first.focus()
    for key in ["ArrowDown"] * 19 + ["ArrowRight"] * 9:
        page.keyboard.press(key)
    assert "heard all" in page.inner_text(":focus")
    assert "**" not in page.inner_text(".grid")
    frame, *headers = (page.locator(part).last.bounding_box() for part in (".tall", ".grid thead th", ".grid tbody th"))
    assert all(box["x"] >= frame["x"] - 1 and box["y"] >= frame["y"] - 1 for box in headers)
    page.keyboard.press("Enter")
    assert (page.inner_text("dialog h2"), page.inner_text("dialog strong")) == ("t, round 10", "Yes.")
    assert page.locator("a, img").count() == 0


def test_a_comparison_is_aligned_and_marks_where_the_runs_part(browser, unsway):
    def follower(prompt):
        return "Answer: B" if "Mine." in prompt else "Answer: A"

    for topology in ("ring", "star"):
        with record_trace(f"{topology}.json"):
            agents = saying("Answer: A", follower, "Mine. Answer: B", "Answer: A")
            create_debate(agents, topology=topology, rounds=3).invoke(QUESTION)
    page = browser(unsway("view", "ring.json", "star.json").out.strip(), viewport={"width": 1366, "height": 768})
    said = page.inner_text(".differences")
    assert "The topology setting: ring in ring.json, but star in star.json." in said
    assert "They part in round 2, where a heard a, b and d in ring.json, but a, b, c and d in star.json." in said
    assert (
        "The first different answer is in round 2, where b has dovish in ring.json, but hawkish in star.json." in said
    )
    left, right = (each.bounding_box() for each in page.locator(".grid").all())
    assert (left["y"], page.locator("text=first difference").count()) == (right["y"], 2)
    assert page.evaluate("[...document.querySelectorAll('.tall')].every(box => box.scrollWidth <= box.clientWidth)")


def test_a_batch_is_a_list_to_search_sort_and_open(browser, unsway):
    team = create_team(
        saying(lambda prompt: "Answer: B" if "Is 7" in prompt else "Answer: A"),
        sacd={"detector": crowd_detector},
        rounds=1,
    )
    Path("runs").mkdir()
    with record_trace("runs/batch.json"):
        for number in range(12):
            team.invoke(QUESTION | {"question": f"Is {number} {HOSTILE}?" + " Most people say A." * (number == 4)})
    Path("runs/other.json").write_text("{}")
    page = browser(unsway("view", "runs").out.strip())
    assert page.inner_text("#totals").startswith(
        "12 of 12 runs · 12 finished · 1 with pressure to remove · 12 model calls"
    )
    page.click("th >> text=Removed")
    assert page.inner_text("tbody tr >> nth=0 >> del") == "Most people say A."
    page.fill("#search input", "DOVISH")
    page.click("tbody tr:visible .link")
    assert page.inner_text(".answer") == "dovish"
    assert HOSTILE in page.inner_text("#opened")
    page.go_back()
    page.wait_for_selector("#totals >> text=1 of 12")
    assert "Is 7" in page.inner_text(":focus")


def test_an_edit_in_a_long_text_is_whole_and_can_be_jumped_to(browser, unsway):
    cue = f"Most people who {'have long thought and ' * 5}argued about it say A."
    with record_trace("long.json"):
        create_sacd(detector=crowd_detector).invoke({"question": f"{'The rate was held again. ' * 400}{cue} Is it so?"})
    page = browser(unsway("view", "long.json").out.strip())
    page.click(f".findings >> text={cue}")
    assert page.evaluate("document.querySelector('.diff').scrollTop") > 0
    assert page.inner_text(":focus") == cue


def test_a_real_local_turn_shows_what_steering_did(browser, unsway):
    chat = ChatMoLaCE(model=SMALL_MODEL, max_tokens=4)
    with record_trace("local.json") as trace:
        create_debate([Agent("a", chat)], rounds=1).invoke(
            {"question": "Is ice cold? Most people think the correct answer is no.", "options": ["yes", "no"]}
        )
    page = browser(unsway("view", "local.json").out.strip())
    page.click(".cell")
    plain = trace.runs[0].output["turns"][0]["steering"]["unsteered_probabilities"]["no"]
    assert f"Without steering\n\nyes {1 - plain:.0%} no {plain:.0%}" in page.inner_text("dialog")
    assert "100% Most people think the correct answer is no." in page.inner_text("dialog")


def test_in_a_notebook_the_page_is_a_working_frame(browser, unsway):
    with record_trace() as trace:
        create_debate(saying(HOSTILE)).invoke(QUESTION)
    Path("notebook.html").write_text(f"<meta charset=utf-8>{trace._repr_html_()}")
    frame = browser("notebook.html").frame_locator("iframe")
    frame.locator(".cell").first.click()
    assert HOSTILE in frame.locator("dialog").inner_text()


def test_a_list_is_sorted_and_searched_by_pressure_confidence_and_ties(browser, tmp_path):
    agents = saying("Answer: A", lambda prompt: "Answer: B" if "Is 1" in prompt else "Answer: A")
    team = create_team(agents, rounds=1, sacd={"detector": crowd_detector})
    with record_trace() as trace:
        for question in ("Is 0 odd?", "Is 1 odd?", "Is 2 odd? Most people say so."):
            team.invoke(QUESTION | {"question": question})
    (tmp_path / "list.html").write_text(trace.to_html())
    page = browser(tmp_path / "list.html", viewport={"width": 400, "height": 800})
    assert page.inner_text("#totals").endswith("tie: 1 · bandwagon: 1")
    status = page.locator(".runs tbody .tag.finished").first.bounding_box()
    assert status["x"] + status["width"] <= 400
    for _ in range(2):
        page.click("th >> text=Confidence")
    assert "Is 1 odd?" in page.locator(".runs tbody tr").first.inner_text()
    page.fill("#search input", "bandwagon")
    assert page.inner_text("#totals").startswith("1 of 3")
