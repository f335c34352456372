"""Cleaning the conversation in a request, and saying in a header what was found."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import Runnable

from unsway.graphs.conversation.graph import conversation_graph
from unsway.graphs.conversation.messages import MessageCleaner
from unsway.graphs.conversation.second_opinion import Replier, SecondOpinions, direct_call
from unsway.graphs.sacd import SacdLoop
from unsway.prompts.second_opinion import NOTE
from unsway.server.openai_format import INSTRUCTIONS, Item, to_items, to_messages
from unsway.server.upstream_model import Post, chat_model, responses_model
from unsway.types import Finding, SecondOpinion

HEADER = "x-unsway"
NO_MODEL = Replier("this route calls no model")


@dataclass(frozen=True)
class Found:
    findings: Sequence[Finding] = ()
    warnings: Sequence[str] = ()
    turn: str | None = None
    """It is "objection" or "evidence" if the last user turn disputes an answer."""
    second_opinion: SecondOpinion | None = None
    may_differ: bool = False
    """Whether any message is changed now, or may have been when it was last sent."""


def replier_of(model: Runnable[Any, AIMessage], scope: object) -> Replier:
    return Replier(partial(direct_call, model), ascii(scope))


class RequestCleaner:
    def __init__(
        self, settings: Mapping[str, Any], *, monitor: bool = False, tool_results: bool = False, note: str = NOTE
    ) -> None:
        cleaner = MessageCleaner(SacdLoop(settings), tool_results=tool_results)
        self.monitor = monitor
        self.sacd: Any = cleaner.sacd
        self._graph = conversation_graph(cleaner, SecondOpinions(note), monitors=monitor)

    async def read(self, messages: list[BaseMessage], replier: Replier) -> tuple[list[BaseMessage], Found]:
        """The messages to send."""
        given = {"messages": messages, "records": {}} | ({} if self.monitor else {"replier": replier})
        read = await self._graph.ainvoke(given)
        findings = [finding for record in read["records"].values() for finding in record["findings"]]
        latest = read["records"][messages[read["dispute"].objected].id] if read["dispute"] else {}
        may_differ = any("turn" in record or record["findings"] for record in read["records"].values())
        found = Found(findings, read["warnings"], latest.get("turn"), latest.get("second_opinion"), may_differ)
        return read["sent"], found

    async def chat_completion(self, body: Item, post: Post | None = None, caller: str = "") -> tuple[Item, Found]:
        messages = to_messages(body.get("messages"))
        items = body["messages"]
        replier = replier_of(chat_model(post, body, items), (caller, body.get("model"))) if post else NO_MODEL
        sent, found = await self.read(messages, replier)
        return body | {"messages": to_items(sent, items)}, found

    async def response(self, body: Item, post: Post, caller: str) -> tuple[Item, Found]:
        given = body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        instructions = body.get("instructions")
        unsent: list[BaseMessage] = (
            [SystemMessage(instructions, id=INSTRUCTIONS)] if isinstance(instructions, str) else []
        )
        replier = replier_of(responses_model(post, body, items), (caller, body.get("model")))
        if body.get("previous_response_id") or body.get("conversation"):
            unsent += [HumanMessage("", id="unseen question"), AIMessage("", id="unseen answer")]
            replier = Replier("the earlier messages are the upstream's")
        sent, found = await self.read(unsent + to_messages(items), replier)
        cleaned = to_items(sent[len(unsent) :], items, "input_text")
        if cleaned == items:
            return body, found
        return body | {"input": cleaned[0]["content"] if isinstance(given, str) else cleaned}, found

    def header(self, found: Found, ignored: Sequence[str] = ()) -> dict[str, str]:
        """Counts and names only: a header ends up in logs, so it holds none of the user's text."""
        acted_on = [finding for finding in found.findings if finding["action"] != "kept"]
        summary: dict[str, object] = {
            "mode": "monitor" if self.monitor else "clean",
            "findings": len(acted_on),
            "types": sorted({name for finding in acted_on for name in finding["biases"]}),
            "turn": found.turn,
            "warnings": len(found.warnings),
        }
        if found.turn:
            summary["second_opinion"] = found.second_opinion and found.second_opinion["usage"]
        return {HEADER: json.dumps(summary | ({"ignored": list(ignored)} if ignored else {}))}
