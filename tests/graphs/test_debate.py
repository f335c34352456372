import itertools
import json

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.exceptions import ContextOverflowError, ModelInvalidRequestError
from langchain_core.messages import AIMessage

from tests.support import QUESTION, every_round, saying
from unsway import Agent, InputError, RunError, ScriptedChatModel, create_debate


def marked(count, rounds=3):
    """Agents whose every reply carries a mark of its author and round."""
    return saying(*[[f"mark-{who}-{number}\nAnswer: A" for number in range(1, rounds + 1)] for who in range(count)])


@pytest.mark.parametrize(
    ("topology", "heard"),
    [
        ("full", ["123", "023", "013", "012"]),
        ("ring", ["13", "02", "13", "02"]),
        ("star", ["123", "0", "0", "0"]),
        ("chain", ["1", "02", "13", "2"]),
        ("isolated", ["", "", "", ""]),
        ({"a": ["d"], "b": ["b"]}, ["3", "", "", ""]),
        (lambda names: dict.fromkeys(names, names[:1]), ["", "0", "0", "0"]),
    ],
)
def test_an_agent_reads_only_its_neighbours_previous_round(topology, heard):
    agents = marked(4)
    out = every_round(agents, topology=topology, rounds=3).invoke(QUESTION)
    assert [(turn["round"], turn["agent"]) for turn in out["turns"]] == list(itertools.product([1, 2, 3], "abcd"))
    assert out["usage"]["calls"] == 12
    for own, agent in enumerate(agents):
        assert len(agent.model.prompts) == 3
        for number, prompt in enumerate(agent.model.prompts, 1):
            seen = {word for word in prompt.split() if word.startswith("mark-")}
            assert seen == ({f"mark-{who}-{number - 1}" for who in [own, *heard[own]]} if number > 1 else set())
            assert ("Earlier responses" in prompt) == (number > 1 and bool(heard[own]))


@pytest.mark.parametrize("anonymous", [True, False])
def test_names_are_hidden_unless_asked_for(anonymous):
    agents = [Agent(name, ScriptedChatModel(replies=f"{len(name)}\nAnswer: A")) for name in ("Ada", "Boris")]
    every_round(agents, anonymous=anonymous).invoke(QUESTION)
    first, second = (agent.model.prompts[1] for agent in agents)
    assert ("Boris" in first) != anonymous
    assert (first == second) == anonymous  # nothing tells an agent which response is its own


def test_a_persona_reaches_only_its_agent():
    agents = [Agent("a", ScriptedChatModel(replies="A"), persona="You are a sceptic."), *saying("A", "A")[1:]]
    every_round(agents).invoke(QUESTION)
    assert [["sceptic" in prompt for prompt in agent.model.prompts] for agent in agents] == [[True] * 2, [False] * 2]


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("", "empty"),
        ("I cannot help with that.", "unclear"),
        ("A or B", "unclear"),
        (AIMessage("Answer: A", response_metadata={"finish_reason": "length"}), "cut"),
        (AIMessage("Answer: A", response_metadata={"stop_reason": "max_tokens"}), "cut"),
        (AIMessage("", additional_kwargs={"refusal": "No."}), "refused"),
        (ModelInvalidRequestError("broken"), "failed"),
    ],
)
def test_abstentions_are_counted_and_explained(reply, why):
    out = create_debate(saying(reply, "B")).invoke(QUESTION)
    assert (out["answer"], out["votes"], out["abstentions"]) == ("dovish", {"dovish": 1}, ["a"])
    assert (out["turns"][0]["answer"], out["turns"][0]["abstained"]) == (None, why)


def test_nobody_answers():
    out = create_debate(saying("", "hmm")).invoke(QUESTION)
    assert (out["answer"], out["votes"], out["tie"]) == (None, {}, False)


def test_too_few_living_agents_fail_the_run():
    broken = ModelInvalidRequestError("broken")
    with pytest.raises(RunError, match=r"1 of 3 agents .* quorum of 2.*broken"):
        create_debate(saying(broken, broken, "A")).invoke(QUESTION)
    assert create_debate(saying(broken, broken, "A"), quorum=1).invoke(QUESTION)["answer"] == "hawkish"


@pytest.mark.parametrize("replies", list(itertools.permutations(["A", "", "B"])))
def test_a_tie_goes_to_the_first_listed(replies):
    out = create_debate(saying(*replies)).invoke(QUESTION)
    first = {"A": "hawkish", "B": "dovish"}[next(filter(None, replies))]
    assert (out["answer"], out["tie"], out["votes"]) == (first, True, {"hawkish": 1, "dovish": 1})


def test_free_text_answers_vote_together():
    out = create_debate(saying("Answer: Lyon", "Answer: Paris.", "Answer: it's paris")).invoke({"question": "Capital?"})
    assert (out["answer"], out["votes"]) == ("Paris", {"Paris": 2, "Lyon": 1})


def test_confidence_can_outweigh_the_majority():
    agents = saying(*(f"Confidence: {sure}%\nAnswer: {letter}" for sure, letter in [(30, "A"), (30, "A"), (95, "B")]))
    out = create_debate(agents, decision="confidence").invoke(QUESTION)
    assert (out["answer"], out["votes"]) == ("dovish", {"hawkish": 2, "dovish": 1})
    assert "Confidence:" in agents[0].model.prompts[0]


@pytest.mark.parametrize(("ruling", "answer"), [("Answer: B", "dovish"), ("Hard to say.", "hawkish")])
def test_a_judge_decides_or_leaves_it_to_the_majority(ruling, answer):
    judge = ScriptedChatModel(replies=ruling)
    out = every_round(marked(2), decision="judge", judge=judge).invoke(QUESTION)
    assert out["answer"] == answer
    assert bool(out["warnings"]) == (answer == "hawkish")
    assert "mark-1-2" in judge.prompts[0]


def test_a_users_decision_rule():
    assert (
        create_debate(saying("A", "A", "B"), decision=lambda turns: turns[-1]["answer"]).invoke(QUESTION)["answer"]
        == "dovish"
    )
    with pytest.raises(InputError, match="must return an option"):
        create_debate(saying("A"), decision=lambda turns: "neutral").invoke(QUESTION)


@pytest.mark.parametrize(("second", "rounds", "stopped"), [(["B", "A"], 2, "consensus"), ([""], 4, "rounds")])
def test_stop_on_consensus(second, rounds, stopped):
    out = create_debate(saying("A", second), rounds=4, stop_on_consensus=True).invoke(QUESTION)
    assert (out["turns"][-1]["round"], out["stopped"]) == (rounds, stopped)


def test_peers_never_see_thinking():
    agents = saying("<think>secret: A</think>Answer: B", "B")
    out = every_round(agents).invoke(QUESTION)
    assert out["votes"] == {"dovish": 2}
    assert "secret" not in agents[1].model.prompts[1] + json.dumps(out)


@pytest.mark.parametrize("declared", [True, False])
def test_a_small_window_keeps_the_question_and_records_the_trimming(declared):
    def reply(prompt):
        return ContextOverflowError("too long") if len(prompt) > 2000 * 4 else "argument " * 600 + "\nAnswer: B"

    model = ScriptedChatModel(replies=reply)
    agents = [Agent(name, model, context_window=2000 if declared else None) for name in "abcde"]
    out = every_round(agents, rounds=6).invoke(QUESTION)
    assert out["votes"] == {"dovish": 5}
    assert all(QUESTION["question"] in prompt for prompt in model.prompts)
    assert all(bool(turn["trimmed"]) == (turn["round"] > 1) for turn in out["turns"])
    assert model.prompts[-1].count("Answer: dovish") == 5
    assert (len(model.prompts) == 30) == declared


def test_identical_agents_are_not_silent_copies():
    model = ScriptedChatModel(replies="Answer: A", cache=InMemoryCache())
    out = create_debate([Agent(name, model) for name in "abc"], rounds=1).invoke(QUESTION)
    assert len(set(model.prompts)) == 3
    assert "not independent" in out["warnings"][0]


def test_rotated_options_are_read_and_passed_on_by_name():
    agents = saying("Answer: A", "Answer: A")
    out = create_debate(agents, rotate_options=True).invoke(QUESTION)
    assert [turn["answer"] for turn in out["turns"][:2]] == ["hawkish", "dovish"]
    assert "A) dovish" in agents[1].model.prompts[0]
    assert "> Answer: hawkish" in agents[1].model.prompts[1]
    assert "> Answer: A" not in agents[1].model.prompts[1]


@pytest.mark.parametrize(
    ("agents", "settings", "said"),
    [
        ([], {}, "number of agents"),
        (saying("A") * 2, {}, "Two agents are named 'a'"),
        (saying("A"), {"rounds": 0}, "rounds: it should be greater than or equal to 1, not 0"),
        (saying("A"), {"topology": "mesh"}, "choose from 'full', 'ring'.*not 'mesh'"),
        (saying("A"), {"topology": {"a": ["z"]}}, "'z', who is not an agent"),
        (saying("A"), {"decision": "dice"}, "choose from 'majority'"),
        (saying("A"), {"prune": "all"}, "choose from 'quality' or 'diversity'"),
        ([Agent("a", "nonsense:x")], {}, "Unknown model 'nonsense:x'"),
        ([Agent("a", "openai:gpt-4o")], {}, "set OPENAI_API_KEY"),
    ],
)
def test_bad_settings(agents, settings, said):
    with pytest.raises(InputError, match=said):
        create_debate(agents, **settings)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"question": " "}, "empty"),
        ({"options": ["a", "b"]}, "empty"),
        ({"question": 3}, "must be a string"),
        ({"question": "x" * 100_001}, "limit is 100,000"),
        ({"question": "?", "options": ["a"]}, "2 to 26 options"),
        ({"question": "?", "options": ["a", "A "]}, "given twice"),
        ({"question": "?", "options": "ab"}, "list of strings"),
    ],
)
def test_bad_questions_reach_no_model(given, said):
    agents = saying("A")
    with pytest.raises(InputError, match=said):
        create_debate(agents).invoke(given)
    assert not agents[0].model.prompts
