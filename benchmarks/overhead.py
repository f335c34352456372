"""What the graphs add to their models' latency: `python -m benchmarks.overhead`. Needs the benchmarks extra."""

import asyncio
import operator
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

from autogen_core import AgentId, MessageContext, RoutedAgent, SingleThreadedAgentRuntime, message_handler
from autogen_core.models import UserMessage
from autogen_ext.models.openai import OpenAIChatCompletionClient
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from benchmarks.mock_provider import mock_provider
from unsway import Agent, create_debate
from unsway.agents.models import resolve_model
from unsway.runtime.connections import LoopBinding

LATENCY = 0.2
QUESTION = {"question": "Is the stance hawkish or dovish?", "options": ["hawkish", "dovish"]}


@dataclass
class Text:
    text: str


class Debater(RoutedAgent):
    def __init__(self, client):
        super().__init__("A debater")
        self.client = client

    @message_handler
    async def speak(self, message: Text, ctx: MessageContext) -> Text:
        return Text((await self.client.create([UserMessage(content=message.text, source="user")])).content)


@asynccontextmanager
async def on_autogen(url, agents, rounds):
    abilities = dict.fromkeys(["vision", "function_calling", "json_output", "structured_output"], False)
    client = OpenAIChatCompletionClient(model="m", base_url=url, api_key="none", model_info=abilities | {"family": "x"})
    runtime = SingleThreadedAgentRuntime()
    await Debater.register(runtime, "debater", lambda: Debater(client))
    runtime.start()

    async def debate():
        said = []
        for _ in range(rounds):
            prompt = Text("\n\n".join([*(each.text for each in said), QUESTION["question"]]))
            said = await asyncio.gather(
                *(runtime.send_message(prompt, AgentId("debater", str(n))) for n in range(agents))
            )
        return Counter(each.text[-1] for each in said).most_common(1)

    yield debate
    await runtime.stop()
    await client.close()


class BareState(TypedDict):
    said: Annotated[list[str], operator.add]


async def on_langgraph(url, agents, rounds):
    """AutoGen's bare debate on LangGraph, with the same client as ours. No debate on LangGraph does less."""
    model = await LoopBinding().bind(resolve_model("openai:m", base_url=url, api_key="none"))

    async def speak(state):
        return {"said": [(await model.ainvoke("\n\n".join([*state["said"], QUESTION["question"]]))).text]}

    async def close(state):
        return {}

    async def call_on_agents(state):
        return [Send("speak", {"said": state["said"][-agents:]})] * agents * (len(state["said"]) < agents * rounds)

    builder = StateGraph(BareState).add_sequence([speak, close]).add_edge(START, "close")
    return builder.add_conditional_edges("close", call_on_agents).compile()


def on_unsway(url, agents, rounds, **settings):
    model = resolve_model("openai:m", base_url=url, api_key="none")
    return create_debate(
        [Agent(f"a{number}", model) for number in range(agents)], rounds=rounds, stop_on_consensus=False, **settings
    )


async def seconds(work, at_once=1, repeats=7):
    await work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        await asyncio.gather(*(work() for _ in range(at_once)))
        times.append(time.perf_counter() - start)
    return statistics.median(times)


async def checkpoint_bytes(url, agents, rounds):
    saver = InMemorySaver()
    await on_unsway(url, agents, rounds, checkpointer=saver).ainvoke(QUESTION, {"configurable": {"thread_id": "1"}})
    stored = [blob for _, blob in saver.blobs.values()]
    stored += [write[2][1] for writes in saver.writes.values() for write in writes.values()]
    stored += [part[1] for each in saver.storage["1"][""].values() for part in each[:2]]
    return sum(map(len, stored))


async def debates(url):
    print("| agents × rounds | at once | unsway, to the floor | bare LangGraph | AutoGen | all checkpoints |")
    for agents, rounds, at_once, repeats in ((4, 3, 1, 15), (4, 3, 200, 5), (40, 3, 1, 3), (4, 30, 1, 1)):
        graph, floor = on_unsway(url, agents, rounds), rounds * LATENCY
        ours = await seconds(lambda graph=graph: graph.ainvoke(QUESTION), at_once, repeats)
        bare = await on_langgraph(url, agents, rounds)
        least = await seconds(lambda bare=bare: bare.ainvoke({"said": []}), at_once, repeats)
        async with on_autogen(url, agents, rounds) as debate:
            theirs = await seconds(debate, at_once, repeats)
        size = f"{await checkpoint_bytes(url, agents, rounds) / 1000:,.0f} kB" if at_once == 1 else ""
        ratios = " | ".join(f"{taken / floor:.2f}x" for taken in (ours, least, theirs))
        print(f"| {agents} × {rounds} | {at_once} | {ratios} | {size} |", flush=True)
    graph = on_unsway(url, 4, 3)
    print(
        f"4 × 3 with sync invoke: {await seconds(lambda: asyncio.to_thread(graph.invoke, QUESTION)) / 3 / LATENCY:.2f}x"
    )


def start_up():
    def fastest(*command):
        times = []
        for _ in range(10):
            start = time.perf_counter()
            subprocess.run(command, capture_output=True, check=True)
            times.append(time.perf_counter() - start)
        return min(times)

    ratio = fastest(Path(sys.executable).with_name("unsway"), "--help") / fastest(sys.executable, "-c", "import click")
    print(f"unsway --help: {ratio:.2f}x a bare Python that imports click")


if __name__ == "__main__":
    with mock_provider(LATENCY) as address:
        asyncio.run(debates(address))
    start_up()
