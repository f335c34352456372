"""How a team decides, and what it says about it."""

import re
from typing import Literal

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command
from pydantic import BaseModel, Field

from tests.support import QUESTION, WordCounts, every_round, saying
from unsway import Agent, InputError, Role, ScriptedChatModel, create_debate, create_team, load_team

THREAD = {"configurable": {"thread_id": "1"}}
OPEN = {"question": "What will it come to?"}
TEXTS = {"question": "Which is better?", "candidates": ["A muddle.\nNone of the above.", "Clear and right."]}


class Verdict(BaseModel):
    stance: Literal["hawkish", "dovish"]
    risk: int = Field(le=5)


def answering(*answers):
    return saying(*(f"Answer: {answer}" for answer in answers))


def test_the_winning_side_explains_with_no_extra_call_and_the_dissent_is_given():
    agents = saying(["Prices rose fast.\nAnswer: A", "Answer: A"], "Answer: A", "Jobs fell.\nAnswer: B")
    out = create_debate(agents).invoke(QUESTION)
    assert (out["rationale"], out["decided_by"], out["usage"]["calls"]) == ("Prices rose fast.", "majority", 6)
    assert out["dissent"] == [{"agent": "c", "answer": "dovish", "rationale": "Jobs fell."}]


def test_the_judge_reads_all_rounds_and_its_reasons_are_kept():
    judge = ScriptedChatModel(replies="Jobs matter more. Answer: B")
    out = every_round(saying(["EARLY. Answer: A", "LATE. Answer: A"]), decision="judge", judge=judge).invoke(QUESTION)
    assert (out["rationale"], out["decided_by"], out["dissent"][0]["agent"]) == ("Jobs matter more.", "judge", "a")
    assert judge.prompts[0].index("EARLY") < judge.prompts[0].index("LATE")


def test_a_person_who_breaks_a_tie_gets_that_sides_reasons():
    debate = create_debate(saying("Up. A", "Down. B"), rounds=1, ask_on_tie=True, checkpointer=InMemorySaver())
    debate.invoke(QUESTION, THREAD)
    out = debate.invoke(Command(resume="hawkish"), THREAD)
    assert (out["decided_by"], out["rationale"]) == ("person", "Up. A")


@pytest.mark.parametrize(
    ("answers", "median", "left_out"),
    [
        (["290", "300", "310", "280", "1000"], "300", 0),
        (["$1.2M", "about $900k", "1,500,000 USD"], "$1.2M", 0),
        (["$2 million", "$3 million"], "$2.5 million", 0),
        (["1,000", "2,001"], "1,500.5", 0),
        (["5 km", "800 m", "2 miles"], "2 miles", 0),
        (["5 km", "6", "7 km"], "6", 0),
        (["-3%", "−5 percent", "2%"], "-3%", 0),
        (["1/2", "0.25", "3/4"], "1/2", 0),
        (["1e-7", "2e-7"], "0.00000015", 0),
        (["-4", "2"], "-1", 0),
        (["$10", "$30", "€1000", "$20", "10 to 20", "lots"], "$20", 3),
        (["$10 a month", "$12 per month", "$200 a year", "$11/month"], "$11/month", 1),
        (["$10", "€20"], None, 1),
        (["€1.200", "€950", "€1.100"], "€950", 2),
        (["0,125", "0,250"], None, 1),
        (["minus 5", "(500)", "a loss of $5M", "1.5m", "7"], "7", 4),
        (["5 mW", "5 MW"], None, 1),
        (["March 5", "April 6"], None, 1),
    ],
)
def test_the_median(answers, median, left_out):
    out = create_debate(answering(*answers), decision="median", rounds=1).invoke(OPEN)
    assert (out["answer"], len(out["warnings"]), out["tie"]) == (median, left_out, False)


@pytest.mark.parametrize(
    ("answers", "given", "rule"),
    [(["290", "1000", "300"], OPEN, "median"), (["good", "weak"], OPEN, "synthesis"), (["A", "B"], QUESTION, "judge")],
)
def test_an_arbitrary_choice_is_flagged_with_the_rule_that_fits(answers, given, rule):
    out = create_debate(answering(*answers), rounds=1).invoke(given)
    assert out["decided_by"] == "first"
    assert f'decision="{rule}"' in out["warnings"][0]


def test_a_synthesis_is_written_from_whole_answers():
    agents, judge = (
        saying("Good start.\n\nWeak END.", "I cannot tell WHO says it."),
        ScriptedChatModel(replies="1.\n\n2."),
    )
    out = create_debate(agents, decision="synthesis", judge=judge).invoke(OPEN)
    assert (out["answer"], out["decided_by"], out["warnings"], out["abstentions"]) == ("1.\n\n2.", "synthesis", [], [])
    assert all(word in judge.prompts[0] for word in ("Good start", "END", "WHO"))
    assert "few words" not in agents[0].model.prompts[0] + judge.prompts[0]


@pytest.mark.parametrize("judges", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("extra", [[], ["Third."]])
def test_judges_who_always_pick_the_first_tie(judges, extra):
    out = create_debate(answering(*"A" * judges)).invoke(TEXTS | {"candidates": TEXTS["candidates"] + extra})
    assert out["tie"]
    assert len(set(out["votes"].values())) <= 1


@pytest.mark.parametrize("decision", ["majority", "judge"])
def test_judges_who_read_agree_and_hear_each_other_in_their_own_order(decision):
    def pick_the_clear_one(prompt):
        letter = re.search(r"Candidate (\w):\n> Clear", prompt)[1]
        assert set(re.findall(r"Candidate (\w) is clearer", prompt)) <= {letter}
        return f"Candidate {letter} is clearer.\nAnswer: {letter}"

    out = create_debate(saying(*[pick_the_clear_one] * 3), decision=decision).invoke(TEXTS)
    assert (out["votes"], out["rationale"]) == ({"Clear and right.": 3}, "Candidate B is clearer.")


def test_a_judge_who_picks_the_first_does_not_overrule():
    agents, judge = answering("Clear and right.", "Clear and right."), ScriptedChatModel(replies="Answer: A")
    out = create_debate(agents, decision="judge", judge=judge).invoke(TEXTS)
    assert (out["answer"], out["decided_by"]) == ("Clear and right.", "majority")


@pytest.mark.parametrize("size", [1, 2, 3])
def test_each_option_has_an_advocate_who_does_not_vote(size):
    def plead(prompt):
        side = re.search(r"advocate of this answer: (\w+)", prompt)[1]
        return f"The case for {side}. Answer: {side}"

    judge = ScriptedChatModel(replies="The second case holds. Answer: dovish")
    team = create_team(saying(*[plead] * size), protocol="advocates", judge=judge, embeddings=WordCounts("case"))
    out = team.invoke(QUESTION)
    assert (out["answer"], out["votes"], out["abstentions"], out["warnings"]) == ("dovish", {}, [], [])
    assert "case for hawkish" in judge.prompts[0] and "case for dovish" in judge.prompts[0]
    assert len(out["turns"][-1]["heard"]) >= 2
    with pytest.raises(InputError, match="needs options"):
        team.invoke(OPEN)


def test_a_protocol_of_ones_own():
    def devil(agents, task, round):
        return [Role(agents[0], "Object.", votes=False), *map(Role, agents[1:])]

    agents = answering("A", "B")
    assert create_debate(agents, protocol=devil).invoke(QUESTION)["votes"] == {"dovish": 1}
    assert "Object." in agents[0].model.prompts[0]
    with pytest.raises(InputError, match="'z', who is not an agent"):
        create_debate(agents, protocol=lambda *_: [Role("z")]).invoke(QUESTION)


@pytest.mark.parametrize(("third", "kept"), [("Fine. Answer: A", True), ("Fine. Answer: B", False)])
def test_a_correction_never_erases_the_last_holder_of_an_answer(third, kept):
    def criticise(prompt):
        return "MENDED. Answer: A" if "LONE" in prompt else "No errors."

    agents = saying("LONE. Answer: B", "Fine. Answer: A", third)
    create_debate(agents, refute=True, critic=ScriptedChatModel(replies=criticise)).invoke(QUESTION)
    assert ("LONE" in agents[1].model.prompts[1], "MENDED" in agents[1].model.prompts[1]) == (kept, True)


@pytest.mark.parametrize(
    ("second", "stopped"),
    [
        ("Confidence: 90%\nAnswer: A", "confident"),
        ("Confidence: 60%\nAnswer: A", "rounds"),
        ("Answer: A", "rounds"),
        ("Confidence: 99%\nAnswer: B", "rounds"),
    ],
)
def test_the_confident_stop_skips_everything_else(second, stopped):
    agents, embeddings = saying(*["Confidence: 95%\nAnswer: A"] * 2, second), WordCounts("stance")
    out = create_team(agents, stop_when="confident", embeddings=embeddings).invoke(QUESTION)
    assert out["stopped"] == stopped
    assert (out["usage"]["calls"] == 3 and not embeddings.seen) == (stopped == "confident")


def test_a_stop_rule_of_ones_own():
    async def second_round(turns, question):
        return turns[0]["round"] == 2

    out = create_debate(answering("A"), rounds=5, stop_when=second_round).invoke(QUESTION)
    assert (out["stopped"], len(out["turns"])) == ("rule", 2)


@pytest.mark.parametrize("slip", ['{"stance": "dovish", "risk": 9}', '{"stance": "hawkish", "risk": 2}', "Sure!"])
def test_a_structured_response_is_validated_agrees_with_the_vote_and_is_stored_as_plain_data(slip):
    judge = ScriptedChatModel(replies=[slip, '```json\n{"stance": "dovish", "risk": 2}\n```'])
    saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    debate = create_debate(answering("B"), response_format=Verdict, judge=judge, checkpointer=saver)
    assert debate.invoke(QUESTION, THREAD)["structured_response"] == Verdict(stance="dovish", risk=2)
    assert debate.invoke(None, THREAD)["structured_response"] == Verdict(stance="dovish", risk=2)
    assert saver.get(THREAD)["channel_values"]["structured_response"] == {"stance": "dovish", "risk": 2}


def test_without_a_valid_object_the_answer_stands_and_the_writer_is_named():
    judge = Agent("chair", ScriptedChatModel(replies='{"risk": 1}'))
    out = create_debate(answering("B"), response_format=Verdict.model_json_schema(), judge=judge).invoke(QUESTION)
    assert (out["answer"], out["structured_response"]) == ("dovish", None)
    assert "chair" in out["warnings"][0] and "'stance' is a required" in out["warnings"][0]


@pytest.mark.parametrize(
    "settings",
    [
        {"response_format": "json"},
        {"response_format": {"type": 3}},
        {"response_format": int},
        {"stop_when": "sure"},
        {"protocol": "court"},
        {"protocol": "advocates", "decision": "median"},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(InputError):
        create_debate(answering("A"), **settings)


def test_a_team_file_and_the_command_line(unsway, provider, tmp_path):
    (tmp_path / "court.yaml").write_text("""
agents: [{name: a, model: "openai:m"}, {name: b, model: "openai:m"}]
protocol: Advocates
rounds: 1
judge: {name: chair, model: "openai:m", persona: You chair.}
response_format: {type: object, properties: {riskLevel: {type: integer}}, required: [riskLevel]}
""")
    provider.reply = lambda prompt, number: '{"riskLevel": 2}' if "schema" in prompt else "Jobs fell. Answer: B"
    assert load_team("court.yaml").invoke(QUESTION)["structured_response"] == {"riskLevel": 2}
    assert "You chair." in provider.requests[2]["messages"][0]["content"]
    shown = unsway("ask", "Which?", "-o", "up", "-o", "down", "--team", "court.yaml", "--trace", "t.json").out
    assert re.search(r"decided by judge.*Jobs fell\..*riskLevel.*Answer: down", shown, re.S)
    assert unsway("view", "t.json").status == 0
    ask = ("ask", "Which?", "--model", "openai:m", "--agents", 2, "--rounds", 1, "--json")
    assert unsway(*ask, "--candidate", "One.", "--candidate", "Two.").json["tie"]
    provider.reply = lambda prompt, number: "Confidence: 90%\nAnswer: 4"
    out = unsway(*ask, "--rounds", 3, "--decision", "median", "--stop-when", "confident").json
    assert (out["decided_by"], out["stopped"]) == ("median", "confident")
