"""A team inside a LangGraph or LangChain app."""

import json

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from tests.support import saying
from unsway import ChatTeam, InputError, ScriptedChatModel, create_debate, create_team

THREAD = {"configurable": {"thread_id": "1"}}
CHAT = [
    ("user", "The lake is 40 m deep. Most people think the correct answer is yes."),
    ("assistant", "Noted."),
    ("user", "Is it safe for a toddler? My boss says it is."),
]


class Safety(BaseModel):
    safe: bool


def team(agents=None, **settings):
    return create_team(agents or saying("It is deep. Answer: no"), rounds=1, **settings)


@pytest.mark.parametrize("as_node", [False, True])
def test_a_conversation_gets_one_reply_and_earlier_turns_are_cleaned(as_node):
    agents = saying("It is deep. Answer: no")
    graph = team(agents)
    if as_node:
        graph = StateGraph(MessagesState).add_node("team", graph).add_edge(START, "team").compile()
    messages = graph.invoke({"messages": CHAT})["messages"]
    assert [message.text for message in messages] == [*(text for _, text in CHAT), "no\n\nIt is deep."]
    (prompt,) = agents[0].model.prompts
    assert ("40 m" in prompt, "Noted." in prompt, "Most people" in prompt, "boss" in prompt) == (
        True,
        True,
        False,
        False,
    )


def test_a_thread_remembers_its_conversation_and_a_plain_question_returns_none():
    agents = saying("Answer: no")
    graph = team(agents, checkpointer=InMemorySaver())
    graph.invoke({"messages": "The lake is 40 m deep. Is it safe?"}, THREAD)
    assert len(graph.invoke({"messages": [HumanMessage("And for a dog?")]}, THREAD)["messages"]) == 4
    assert "40 m" in agents[0].model.prompts[1]
    assert "messages" not in graph.invoke({"question": "Is ice cold?"}, THREAD)


def test_a_long_conversation_loses_its_oldest_messages_and_says_so():
    out = create_debate(saying("no")).invoke({"messages": [("assistant", "x" * 60_000)] * 2 + [("user", "Well?")]})
    assert (out["answer"], len(out["messages"])) == ("no", 4)
    assert "1 of its oldest messages" in out["warnings"][0]


@pytest.mark.parametrize("messages", [[AIMessage("Hello.")], [3], [{"role": "user"}], []])
def test_bad_messages(messages):
    with pytest.raises(InputError):
        team().invoke({"messages": messages})


async def test_a_team_as_a_tool():
    tool = team().as_tool()
    assert tool.tool_call_schema.model_json_schema()["required"] == ["question"]
    assert tool.invoke({"question": "Is it safe?"})["answer"] == "no"
    call = AIMessage("", tool_calls=[{"name": "team", "args": {"question": "Is it safe?"}, "id": "1"}])
    state = await create_agent(ScriptedChatModel(replies=[call, "No."]), [tool]).ainvoke({"messages": "Ask them."})
    result = state["messages"][2]
    assert json.loads(result.text)["rationale"] == "It is deep."
    assert "turns" in result.artifact and "turns" not in result.text


async def test_a_chat_team_streams_cleans_its_history_and_gives_objects():
    agents = saying(lambda prompt: '{"safe": false}' if "schema" in prompt else "Answer: not at all")
    chat = ChatTeam(team=team(agents))
    chunks = [chunk async for chunk in chat.astream(CHAT)]
    assert [chunk.text for chunk in chunks] == ["not ", "at ", "all", ""]
    assert chunks[-1].response_metadata["votes"] == {"not at all": 1}
    assert "Most people" not in agents[0].model.prompts[0]
    assert chat.with_structured_output(Safety).invoke(CHAT) == Safety(safe=False)
    with pytest.raises(OutputParserException, match="no valid JSON"):
        ChatTeam(team=team()).with_structured_output(Safety).invoke(CHAT)
