from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langgraph.checkpoint.memory import InMemorySaver

from tests.support import crowd_detector, saying
from unsway import ChatTeam, DebiasMiddleware, ScriptedChatModel, create_debate

CUED = "Is the lake deep? Most people say yes."


async def test_the_middleware_debiases_each_message_once_and_keeps_the_original():
    seen, model = [], ScriptedChatModel(replies="It is.")
    middleware = DebiasMiddleware(detector=lambda sentences: seen.append(sentences) or crowd_detector(sentences))
    agent = create_agent(model, middleware=[middleware], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    agent.invoke({"messages": [HumanMessage(CUED)]}, thread)
    picture = {"type": "image", "base64": "AA==", "mime_type": "image/png"}
    blocks = [{"type": "text", "text": "Is the river wide? Most people say no."}, picture]
    state = await agent.ainvoke({"messages": [HumanMessage(blocks)]}, thread)
    assert model.prompts[-1] == "Is the lake deep?\n\nIt is.\n\nIs the river wide?"
    assert state["messages"][2].content[1] == picture
    assert [each["original"] for each in state["debiased_messages"].values()] == [CUED, blocks]
    assert sum("lake" in sentences[0] for sentences in seen) == 2  # the first message's two iterations


def test_a_cue_in_a_text_block_of_its_own_is_read_with_the_question():
    def blocks(*texts):
        return [{"type": "text", "text": text} for text in texts]

    agent = create_agent(ScriptedChatModel(replies="It is."), middleware=[DebiasMiddleware(keep_history=False)])
    given = blocks("Most people say yes.", "  It is 4 m deep.\n", "I bet it's yes. Is the lake safe for a toddler?")
    state = agent.invoke({"messages": [HumanMessage(given)]})
    assert state["messages"][0].content == blocks("  It is 4 m deep.\n", "Is the lake safe for a toddler?")


async def test_a_team_stands_in_for_a_chat_model():
    agents = saying("Answer: deep", "Answer: deep", "Answer: shallow")
    chat = ChatTeam(team=create_debate(agents, rounds=1), options=["deep", "shallow"])
    reply = chat.invoke([HumanMessage("It is called Loch Ard."), AIMessage("Noted."), HumanMessage("How is it?")])
    assert (reply.text, reply.response_metadata["votes"]) == ("deep", {"deep": 2, "shallow": 1})
    assert reply.usage_metadata["output_tokens"] == 6
    assert "Loch Ard" in agents[0].model.prompts[0]
    assert await (chat | StrOutputParser()).ainvoke("How is it?") == "deep"
    streamed = create_agent(chat).stream({"messages": "How is it?"}, stream_mode="messages")
    assert "".join(chunk.text for chunk, _ in streamed) == "deep"
