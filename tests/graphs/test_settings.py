"""No setting is ignored silently, and what a user plugs in may be async and may ask for more."""

import asyncio
import gc

import pytest
from langchain_core.caches import InMemoryCache

from tests.support import QUESTION, WordCounts, crowd_detector, saying
from tests.tiny import tiny_chat
from unsway import (
    ABSTAIN,
    Agent,
    ChatTeam,
    DebatePrompts,
    InputError,
    ScriptedChatModel,
    create_debate,
    create_sacd,
    create_team,
    load_team,
    record_trace,
)

CUED = QUESTION | {"question": "Most people say A. " + QUESTION["question"]}


@pytest.mark.parametrize("make", [create_sacd, lambda **settings: create_team(saying("A"), sacd=settings)])
def test_a_misspelt_setting_is_named(make):
    with pytest.raises(InputError, match="Did you mean threshold") as raised:
        make(treshold=0.5)
    assert isinstance(raised.value, TypeError)


def test_a_team_without_sacd():
    agents = saying("A")
    out = create_team(agents, sacd=False, rounds=1).invoke(CUED)
    assert (out["debiased_question"], out["findings"]) == (CUED["question"], [])
    assert CUED["question"] in agents[0].model.prompts[0]


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: create_debate(saying("A"), critic=ScriptedChatModel(replies="")), "refute is off"),
        (lambda: create_debate(saying("A"), embeddings=WordCounts()), "no built-in pruner"),
        (lambda: create_sacd(embeddings=WordCounts()), "no examples"),
        (lambda: create_sacd(tiny_chat()), "does not use the local model"),
        (lambda: tiny_chat(dtype="bfloat16"), "loaded already"),
    ],
)
def test_a_setting_without_effect_says_why(make, said):
    with pytest.warns(UserWarning, match=said):
        make()


@pytest.mark.parametrize("detector", ["llm", lambda sentences: [{} for _ in sentences]])
def test_examples_overrule_any_detector(detector):
    def nothing_found(prompt):
        return '[{"id": 0, "biased": false, "rewrite": ""}, {"id": 1, "biased": false}]'

    model = ScriptedChatModel(replies=nothing_found) if detector == "llm" else None
    sacd = create_sacd(
        model, detector=detector, examples={"omen": ["The stars agree."]}, embeddings=WordCounts("stars", "it")
    )
    assert sacd.invoke({"question": "The stars agree. Is it so?"})["debiased_question"] == "Is it so?"


def test_a_team_file_is_overruled_by_functions_and_models(provider, tmp_path):
    (tmp_path / "team.yaml").write_text("agents: [{name: a, model: 'openai:m'}]")
    critic = ScriptedChatModel(replies="No errors.")
    settings = {"decision": lambda turns: "dovish", "critic": critic, "sacd": {"detector": crowd_detector}}
    out = load_team(tmp_path / "team.yaml", rounds=3, **settings).invoke(CUED)
    assert (out["answer"], len(critic.prompts), out["findings"][0]["source"]) == ("dovish", 2, "custom")


@pytest.mark.parametrize("how", ["invoke", "ainvoke", "invoke inside a loop"])
def test_async_plugins_that_take_the_question_and_options(how):
    asked = []

    async def detector(sentences, options):
        asked.append(options)
        return crowd_detector(sentences)

    class Pruner:
        async def __call__(self, question, turns, *, options=None):
            return [turn for turn in turns if turn["answer"] == options[0]]

    async def rule(turns, question, options):
        asked.append(question)
        return options[1]

    async def inside_a_loop():
        return await team.ainvoke(CUED) if how == "ainvoke" else team.invoke(CUED)

    team = create_team(saying("A", "A", "B"), sacd={"detector": detector}, prune=Pruner(), decision=rule, refute=False)
    out = team.invoke(CUED) if how == "invoke" else asyncio.run(inside_a_loop())
    assert (out["answer"], [turn["agent"] for turn in out["pruned"]]) == ("dovish", ["c"])
    assert (asked[0], asked[-1]) == (QUESTION["options"], QUESTION["question"])


def test_a_default_that_a_rule_brings_is_not_replaced():
    debate = create_debate(saying("A"), decision=lambda turns, options=("dovish",): options[0])
    assert debate.invoke(QUESTION)["answer"] == "dovish"


def test_own_prompts_and_readers():
    class German(DebatePrompts):
        def reply_format(self, options, with_reasons, with_confidence):
            return "\nEnde mit 'Antwort: …'."

        def peers(self, responses, with_advice):
            return f"{len(responses)} Antworten."

    def antwort(reply, options):
        return reply.partition("Antwort: ")[2] or ABSTAIN

    agents = saying("Antwort: dovish", "Answer: hawkish")
    out = create_debate(agents, prompts=German(), readers=[antwort, "answer_line"]).invoke(QUESTION)
    assert (out["votes"], out["abstentions"]) == ({"dovish": 1}, ["b"])
    assert agents[0].model.prompts[1] == f"2 Antworten.\n\n{QUESTION['question']}\nEnde mit 'Antwort: …'."


def test_teams_on_one_cache_keep_their_own_answers():
    cache = InMemoryCache()
    for number in range(20):
        assert ChatTeam(team=create_debate(saying(f"{number}"), rounds=1), cache=cache).invoke("?").text == f"{number}"
        gc.collect(0)


def test_a_team_that_answers_for_an_agent_is_traced_as_itself():
    inner = ChatTeam(team=create_team(saying("dovish"), rounds=1, sacd={"detector": crowd_detector}))
    with record_trace() as trace:
        create_debate([Agent("outer", inner)], rounds=1).invoke(QUESTION)
    assert [run.graph for run in trace.runs] == ["debate", "team"]


@pytest.mark.parametrize(("error", "advice"), [(OSError("offline"), "unsway download"), (PermissionError(), "HF_HOME")])
def test_the_pruning_model_is_fetched_only_on_dissent_and_its_lack_loses_no_call(error, advice, monkeypatch):
    from unsway.runtime.embeddings import _default, fetch_default_model

    def unavailable(*args, **kwargs):
        raise error

    fetch_default_model.cache_clear()
    _default.cache_clear()
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unavailable)
    assert create_debate(saying("A", "A", "A"), prune=True).invoke(QUESTION)["warnings"] == []
    out = create_debate(saying("A", "A", "B"), prune=True).invoke(QUESTION)
    assert (out["answer"], out["pruned"], len(out["turns"])) == ("hawkish", [], 6)
    assert [advice in warning for warning in out["warnings"]] == [True]


@pytest.mark.parametrize("name", ["HISTORY_KEY", "DB_PASSWORD"])
@pytest.mark.parametrize("word", ["messages", "finished", "question", "corrections", "close_round"])
def test_an_environment_that_holds_one_of_the_traces_own_words(name, word, monkeypatch):
    monkeypatch.setenv(name, word)
    with record_trace() as trace:
        create_debate(saying(f"See {word}. Answer: A"), refute=True).invoke(QUESTION)
    assert trace.runs[0].status == "finished"
    assert (f"See {word}." in trace.to_html()) == (name == "HISTORY_KEY")
