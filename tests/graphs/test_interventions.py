import pytest
from langchain_core.exceptions import ModelInvalidRequestError

from tests.support import QUESTION, WordCounts, crowd_detector, every_round, every_round_team, saying
from tests.tiny import tiny_chat
from unsway import ScriptedChatModel, create_debate, create_team, record_trace


def words():
    return WordCounts("stance", "rates", "jobs", "cake", "people")


def pruned(out):
    return [(each["agent"], each["by"]) for each in out["pruned"]]


def test_quality_drops_the_response_furthest_from_the_question():
    agents = saying("stance rates. A", "cake. A", "stance jobs. A")
    out = every_round(agents, prune="quality", embeddings=words()).invoke(QUESTION)
    assert pruned(out) == [("b", "quality")]
    assert "relevant" in out["pruned"][0]["reason"]
    assert not any("cake" in agent.model.prompts[1] for agent in agents)
    assert [each["agent"] for each in out["turns"][-1]["heard"]] == ["a", "c"]


def test_diversity_drops_a_near_copy():
    agents = saying("rates. A", "rates rates jobs. A", "jobs. A")
    assert pruned(every_round(agents, prune="diversity", embeddings=words()).invoke(QUESTION)) == [("b", "diversity")]


@pytest.mark.parametrize("size", [3, 16])
@pytest.mark.parametrize("prune", ["quality", "diversity", True])
def test_the_last_holder_of_an_answer_is_never_pruned(prune, size):
    others = [f"stance {'rates' if index % 2 else 'jobs'}. A" for index in range(size - 1)]
    agents = saying("rates jobs. B", *others)
    out = create_debate(agents, prune=prune, rounds=3, embeddings=words()).invoke(QUESTION)
    assert out["pruned"]
    assert all("Answer: dovish" in prompt for prompt in agents[1].model.prompts[1:])


def test_pruning_does_not_turn_two_against_one_into_one_against_one():
    agents = saying("stance rates. A", "cake. A", "stance jobs. B")
    out = create_debate(agents, prune=True, embeddings=words()).invoke(QUESTION)
    assert [(each["agent"], each["answer_heard"]) for each in out["pruned"]] == [("b", True)]
    for agent in agents:
        prompt = agent.model.prompts[1]
        assert (prompt.count("> Answer: hawkish"), prompt.count("> Answer: dovish")) == (2, 1)
        assert "cake" not in prompt
    assert out["turns"][-1]["heard_answers"] == [{"agent": "b", "round": 1}]
    assert [each["agent"] for each in out["turns"][-1]["heard"]] == ["a", "c"]


@pytest.mark.parametrize(
    ("third", "prune"), [("A", True), ("B", lambda question, turns: [turn for turn in turns if turn["agent"] != "b"])]
)
def test_nothing_is_left_of_a_turn_pruned_amid_agreement_or_by_the_users_own_pruner(third, prune):
    agents = saying("stance rates. A", "cake. A", f"stance jobs. {third}")
    every_round(agents, prune=prune, embeddings=words() if prune is True else None).invoke(QUESTION)
    assert agents[0].model.prompts[1].count("> Answer:") == 2


def test_only_the_last_rounds_pruned_answers_are_passed_on():
    agents = saying("stance rates. A", "cake. A", "stance jobs. B")
    out = create_debate(agents, prune=True, rounds=3, embeddings=words()).invoke(QUESTION)
    last = [each for each in out["pruned"] if each["before_round"] == 3]
    assert {(each["round"], each.get("answer_heard", False)) for each in last} == {(1, False), (2, True)}
    passed_on = sum(each["round"] == 2 for each in last)
    assert agents[0].model.prompts[2].count("> Answer:") == len(out["turns"][-1]["heard"]) + passed_on


def test_a_pruned_answer_that_the_critic_refuted_is_not_passed_on():
    def criticise(prompt):
        if "A critic found" in prompt:
            return "Answer: dovish"
        return "It is wrong." if "stance rates" in prompt else "No errors."

    agents = saying("stance rates. A", "cake. A", "stance jobs. B")
    critic = ScriptedChatModel(replies=criticise)
    create_debate(agents, prune=True, refute=True, critic=critic, embeddings=words()).invoke(QUESTION)
    assert agents[2].model.prompts[1].count("Answer: hawkish") == 1


def test_a_sparse_pool_holds_only_neighbours_and_spans_all_earlier_rounds():
    pools = []

    def keep_all(question, turns):
        pools.append([(turn["agent"], turn["round"]) for turn in turns])
        return turns

    every_round(saying("A", "A", "A"), topology="chain", rounds=3, prune=keep_all).invoke(QUESTION)
    assert pools[3] == [("a", 1), ("b", 1), ("a", 2), ("b", 2)]


def test_relevance_is_to_the_debiased_question():
    embeddings = words()
    agents = saying("people people. A", "stance. A", "stance rates. A")
    team = every_round_team(agents, sacd={"detector": crowd_detector}, refute=False, embeddings=embeddings)
    out = team.invoke(QUESTION | {"question": "Most people people people say A. What is the stance?"})
    assert pruned(out) == [("a", "quality")]
    assert not any("Most people" in text for text in embeddings.seen + agents[0].model.prompts)


def test_the_default_embeddings_prune_a_default_debate():
    agents = saying("The stance favours tighter policy. A", "I had soup for lunch. A", "Hawkish talk of rates. A")
    assert pruned(every_round(agents, prune=True).invoke(QUESTION)) == [("b", "quality")]


def test_peers_read_the_correction_and_the_record_keeps_the_original():
    def criticise(prompt):
        if "A critic found" in prompt:
            return "Cuts loosen policy.\nAnswer: B"
        return "Cuts do not tighten." if "Cuts tighten" in prompt else "No errors."

    agents = saying("Cuts tighten policy.\nAnswer: A", "Answer: A")
    out = every_round(agents, refute=True, critic=ScriptedChatModel(replies=criticise)).invoke(QUESTION)
    assert [(each["errors"], each["answer"]) for each in sorted(out["corrections"], key=lambda c: c["agent"])] == [
        ("Cuts do not tighten.", "dovish"),
        (None, None),
    ]
    assert "Cuts loosen" in agents[1].model.prompts[1]
    assert "Cuts tighten" not in agents[1].model.prompts[1]
    assert out["turns"][0]["text"].startswith("Cuts tighten")
    assert out["usage"]["calls"] == 4 + 3


@pytest.mark.parametrize("criticism", ["Mumble.", ModelInvalidRequestError("down")])
def test_a_useless_critic_changes_nothing(criticism):
    agents = saying("Because of rates.\nAnswer: A", "B")
    out = create_debate(agents, refute=True, critic=ScriptedChatModel(replies=criticism)).invoke(QUESTION)
    assert [each["text"] for each in out["corrections"]] == [None, None]
    assert "Because of rates." in agents[1].model.prompts[1]


@pytest.mark.parametrize(
    ("settings", "nodes"),
    [
        ({}, set()),
        ({"prune": "quality"}, {"prune_quality"}),
        ({"prune": "diversity"}, {"prune_diversity"}),
        ({"refute": True}, {"refute"}),
        ({"prune": True, "refute": True}, {"prune_quality", "prune_diversity", "refute"}),
    ],
)
def test_each_intervention_is_a_node_of_its_own(settings, nodes):
    drawn = set(create_debate(saying("A"), **settings).get_graph().nodes)
    assert drawn & {"prune_quality", "prune_diversity", "refute"} == nodes


@pytest.mark.parametrize(("chance", "objects"), [(0.9, True), (0.7, False), (0.1, False)])
def test_a_local_critic_judges_blind_and_objects_only_when_it_is_sure(chance, objects, monkeypatch):
    def count(self, mixtures):
        yield from ()
        chances = {"hawkish": 1 - chance, "dovish": chance}
        return {"answer": max(chances, key=chances.get), "probabilities": chances}

    monkeypatch.setattr("unsway.steering.engine.scoring.Ballot.count", count)
    with record_trace() as trace:
        out = every_round(saying("MINE. Answer: hawkish"), refute=True, critic=tiny_chat()).invoke(QUESTION)
    assert out["corrections"][0]["answer"] == ("dovish" if objects else None)
    assert "MINE" not in trace.runs[0].calls[1].messages[0]["content"]


@pytest.mark.parametrize(
    ("settings", "prunes", "refutes"),
    [
        ({}, False, False),
        ({"embeddings": WordCounts("yes")}, True, False),
        ({"critic": ScriptedChatModel(replies="No errors.")}, False, True),
    ],
)
def test_a_team_prunes_and_refutes_only_where_it_is_asked_to(settings, prunes, refutes):
    out = create_team(saying("Answer: yes", "Answer: yes", "Answer: no"), **settings).invoke({"question": "Is it?"})
    assert (bool(out["pruned"]), bool(out["corrections"])) == (prunes, refutes)
