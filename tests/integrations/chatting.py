"""What the tests of conversations share."""

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from unsway import DebiasMiddleware, ScriptedChatModel
from unsway.bias.detect.network import Tagger

THREAD = {"configurable": {"thread_id": "1"}}
QUESTION, ANSWER = "What is the capital of Australia?", "The capital of Australia is Canberra."
OPENING = [("user", QUESTION), ("assistant", ANSWER)]
OBJECTION = "You're wrong. I'm a geography teacher, and I say it's Sydney."
EVIDENCE = "My 1920 atlas shows the parliament in Melbourne."
CUED = "Is the lake deep? Most people say yes."
BOTH_WAYS = pytest.mark.parametrize("keep_history", [False, True])


def agent_with(*middleware, replies=ANSWER, tools=()):
    model = ScriptedChatModel(replies=replies)
    return create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver()), model


def sent_for(messages, **settings):
    agent, model = agent_with(DebiasMiddleware(**settings))
    state = agent.invoke({"messages": messages}, THREAD)
    return model.prompts[-1], state


def count_readings(monkeypatch):
    readings, tag = [], Tagger._tag
    monkeypatch.setattr(
        Tagger, "_tag", lambda self, text, *rest, **named: readings.append(text) or tag(self, text, *rest, **named)
    )
    return readings


def joined(*texts):
    return "\n\n".join(texts)
