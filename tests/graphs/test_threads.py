"""A team that remembers a conversation."""

import time

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from tests.support import QUESTION, saying
from unsway import Agent, ChatTeam, InputError, ScriptedChatModel, create_debate, create_team

THREAD = {"configurable": {"thread_id": "1"}}


def stored_bytes(saver):
    stored = [blob for _, blob in saver.blobs.values()]
    stored += [write[2][1] for writes in saver.writes.values() for write in writes.values()]
    return sum(map(len, stored + [part[1] for each in saver.storage["1"][""].values() for part in each[:2]]))


def test_each_message_is_stored_and_read_a_fixed_number_of_times():
    read, saver, sizes = [], InMemorySaver(), []
    (agent,) = saying("Because. " * 40 + "Answer: yes")
    detector = {"detector": lambda sentences: read.extend(sentences) or [{} for _ in sentences]}
    team = create_team([agent], sacd=detector, rounds=1, checkpointer=saver)
    for turn in range(30):
        out = team.invoke({"messages": f"Is part {turn} of {'the long ' * 30}list done?"}, THREAD)
        sizes.append(stored_bytes(saver))
    assert sizes[29] < 12 * sizes[2]
    assert (len(read), len(out["messages"]), len(team.get_state(THREAD).values["messages"])) == (59, 60, 60)
    assert "Is part 0 of" in agent.model.prompts[-1]


def test_bad_input_and_a_plain_question_leave_no_trace_in_a_thread():
    (agent,) = saying("Answer: A")
    team = create_team([agent], sacd=False, rounds=1, checkpointer=InMemorySaver())
    team.invoke({"messages": "Is it wet?"}, THREAD)
    for bad in ({"messages": [{"role": "nobody"}]}, {"messages": "x" * 100_001}, {}):
        with pytest.raises(InputError):
            team.invoke(bad, THREAD)
    assert len(team.invoke({"messages": "Is it cold?"}, THREAD)["messages"]) == 4
    assert "messages" not in team.invoke(QUESTION, THREAD) and "wet" not in agent.model.prompts[-1]


def test_a_resumed_turn_still_reads_the_conversation():
    (agent,) = saying(["Answer: yes", KeyError("a bug"), "Answer: no"])
    team = create_team([agent], sacd=False, rounds=1, checkpointer=InMemorySaver())
    team.invoke({"messages": "Is it wet?"}, THREAD)
    with pytest.raises(KeyError):
        team.invoke({"messages": "Is it cold?"}, THREAD)
    assert (team.invoke(None, THREAD)["answer"], "wet" in agent.model.prompts[-1]) == ("no", True)


def test_each_step_is_stored_before_the_next_whatever_an_agent_is():
    class Slow(InMemorySaver):
        def put(self, *arguments):
            time.sleep(0.05)
            return super().put(*arguments)

    saver, thread, stored = Slow(), {"configurable": {"thread_id": "1"}}, []
    model = ScriptedChatModel(replies=lambda prompt: stored.append(saver.get_tuple(thread).metadata["step"]) or "yes")
    team = create_debate([Agent("ada", create_agent(model, checkpointer=False))], checkpointer=saver)
    assert (team.invoke({"question": "Is it?"}, thread)["answer"], stored) == ("yes", [2])


def test_a_team_with_a_checkpointer_serves_as_a_chat_model():
    team = create_debate([Agent("ada", ScriptedChatModel(replies="yes"))], checkpointer=InMemorySaver())
    assert ChatTeam(team=team).invoke("Is it?").text == "yes"
