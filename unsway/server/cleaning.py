"""Cleaning the conversation in a request, and saying what was found in a header, the log and the metrics."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable

from unsway.graphs.conversation.graph import conversation_graph
from unsway.graphs.conversation.messages import UNREAD, MessageCleaner
from unsway.graphs.conversation.second_opinion import Replier, SecondOpinions, direct_call
from unsway.graphs.sacd import SacdLoop
from unsway.runtime.replies import usage_of
from unsway.runtime.steps import Steps
from unsway.server import metrics
from unsway.server.formats.format import Conversation, Format, Item
from unsway.server.formats.routes import is_too_long
from unsway.server.upstream_model import Post, UpstreamModel
from unsway.types import Finding, SecondOpinion

HEADER = "x-unsway"
NO_MODEL = Replier("this route calls no model")
Unread = Literal["unknown route", "unknown encoding", "malformed", "too long", "in part", "no conversation"]
_log = logging.getLogger("unsway.server")


@dataclass(frozen=True)
class Found:
    findings: Sequence[Finding] = ()
    warnings: Sequence[str] = ()
    turn: str | None = None
    """It is "objection" or "evidence" if the last user turn disputes an answer."""
    second_opinion: SecondOpinion | None = None
    may_differ: bool = False
    """Whether any message is changed now, or may have been when it was last sent."""
    unread: Unread | None = None


def replier_of(model: Runnable[Any, AIMessage], scope: object) -> Replier:
    return Replier(partial(_counted_call, model), ascii(scope))


def _counted_call(model: Runnable[Any, AIMessage], messages: list[BaseMessage]) -> Steps[AIMessage]:
    with metrics.OPINIONS.labels("failed").count_exceptions():
        reply = yield from direct_call(model, messages)
    metrics.OPINIONS.labels("answered").inc()
    used = usage_of(reply)
    metrics.TOKENS.labels("input").inc(used["input_tokens"])
    metrics.TOKENS.labels("output").inc(used["output_tokens"])
    return reply


def count_findings(findings: Sequence[Finding]) -> None:
    for name in (name for finding in _acted_on(findings) for name in finding["biases"]):
        metrics.FINDINGS.labels(name).inc()


def _acted_on(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding["action"] != "kept"]


class RequestCleaner:
    def __init__(
        self,
        settings: Mapping[str, Any],
        *,
        monitor: bool = False,
        tool_results: bool = False,
        opinions: SecondOpinions | None = None,
    ) -> None:
        cleaner = MessageCleaner(SacdLoop(settings), tool_results=tool_results)
        self.monitor = monitor
        self.sacd: Any = cleaner.sacd
        self._graph = conversation_graph(cleaner, opinions, monitors=monitor)

    async def read(self, messages: list[BaseMessage], replier: Replier) -> tuple[list[BaseMessage], Found]:
        """The messages to send."""
        given = {"messages": messages, "records": {}} | ({} if self.monitor else {"replier": replier})
        with metrics.QUEUE.track_inprogress(), metrics.ADDED.time():
            read = await self._graph.ainvoke(given)
        records, warnings = read["records"], read["warnings"]
        if newest := messages and records.get(messages[-1].id):  # the rest was counted when it was the newest
            count_findings(newest["findings"])
            metrics.OBJECTIONS.inc("turn" in newest)
        latest = records[messages[read["dispute"].objected].id] if read["dispute"] else {}
        return read["sent"], Found(
            [finding for record in records.values() for finding in record["findings"]],
            warnings,
            latest.get("turn"),
            latest.get("second_opinion"),
            may_differ=any("turn" in record or record["findings"] for record in records.values()),
            unread="in part" if any(UNREAD in warning for warning in warnings) else None,
        )

    async def clean(self, api: Format, body: Item, post: Post | None = None, caller: str = "") -> tuple[Item, Found]:
        """`caller` tells whose second opinions may be used again."""
        if is_too_long(api, body):
            return body, Found(warnings=["The request is too long to be read."], unread="too long")
        conversation, model = Conversation(api, body), str(body.get("model", api.name))
        scope = caller, model, body.get("prompt")
        if api.continues_upstream(body):
            replier = Replier("the earlier messages are the upstream's")
        elif post:
            replier = replier_of(UpstreamModel(model_name=model, conversation=conversation, post=post), scope)
        else:
            replier = Replier(NO_MODEL.ask, ascii(scope))
        messages = conversation.messages
        prefill = [last for last in messages[-1:] if post and last.type == "ai"]  # it has answered nothing yet
        sent, found = await self.read(messages[: len(messages) - len(prefill)], replier)
        if isinstance(stored := body.get("prompt"), dict) and stored.get("variables"):
            found = replace(found, unread="in part")
        return conversation.rewritten([*sent, *prefill]), found

    def report(self, name: str, found: Found, ignored: Sequence[str] = ()) -> dict[str, str]:
        """Gives the header. It has counts and names only, since a header ends up in logs."""
        acted_on = _acted_on(found.findings)
        summary: dict[str, object] = {
            "mode": "monitor" if self.monitor else "clean",
            "findings": len(acted_on),
            "types": sorted({name for finding in acted_on for name in finding["biases"]}),
            "turn": found.turn,
            "warnings": len(found.warnings),
        }
        if found.turn:
            summary["second_opinion"] = found.second_opinion and found.second_opinion["usage"]
        if found.unread:
            summary["unread"] = found.unread
            _log.warning("A request went unread (format: %s, reason: %s).", name, found.unread)
        metrics.REQUESTS.labels(
            name, "unread" if found.unread else "pressure" if acted_on or found.turn else "clean"
        ).inc()
        return {HEADER: json.dumps(summary | ({"ignored": list(ignored)} if ignored else {}))}
