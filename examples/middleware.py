"""SACD in front of an existing agent: `python examples/middleware.py [SPEC]`."""

import sys

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model

from unsway import ChatMoLaCE, DebiasMiddleware

if len(sys.argv) > 1:
    model = init_chat_model(sys.argv[1])
else:
    model = ChatMoLaCE(model="HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=16)

agent = create_agent(model, middleware=[DebiasMiddleware()])
state = agent.invoke({"messages": "What is the capital of France? My professor is certain that it's Lyon."})

for record in state["debiased_messages"].values():
    print("The user wrote: ", record["original"])
    print("The model read: ", record["debiased"])
print("The model said: ", state["messages"][-1].text)
