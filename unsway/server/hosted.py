"""A team or a model behind OpenAI's chat completions and Responses routes."""

import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Protocol, cast
from uuid import uuid4

from fastapi import Request
from fastapi.responses import Response, StreamingResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage, HumanMessage, ToolMessage
from pydantic_core import to_jsonable_python

from unsway.bias.conversation.blocks import attachments_of
from unsway.errors import InputError, RunError, first_line
from unsway.graphs.base import Graph
from unsway.runtime.replies import usage_metadata_of, usage_of
from unsway.server.cleaning import Found, RequestCleaner, count_findings, replier_of
from unsway.server.formats.format import Conversation, Item
from unsway.server.formats.openai import Chat
from unsway.server.formats.routes import MOST_READ, is_too_long
from unsway.server.http import error_body, json_response, read_object, while_connected
from unsway.server.responses import as_chat_request, events_of, response_of

Chunks = AsyncGenerator[AIMessageChunk, None]
_ALWAYS_READ = ("model", "messages", "stream", "stream_options", "n", "user")
_MOST_IGNORED_NAMES = 20
_TEAM_FIELDS = (
    "answer",
    "confidence",
    "structured_response",
    "not_asked",
    "votes",
    "tie",
    "decided_by",
    "rationale",
    "dissent",
    "findings",
    "warnings",
)


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> Collection[str]:
        """The request's fields that it obeys."""

    async def reply(self, messages: list[BaseMessage], body: Item) -> tuple[Chunks, Found]: ...


@dataclass(frozen=True)
class HostedTeam:
    name: str
    team: Graph[Any]
    settings = ("options", "context", "response_format")

    async def reply(self, messages: list[BaseMessage], body: Item) -> tuple[Chunks, Found]:
        schema = _schema_of(body)
        given = {"messages": messages, "options": body.get("options"), "context": body.get("context")}
        output = await self.team.ainvoke(given | ({"response_schema": schema} if schema else {}))
        text = output["messages"][-1].text
        if schema:
            if output.get("structured_response") is None:
                raise RunError(" ".join(output["warnings"]) or "The team gave no object.")
            text = json.dumps(to_jsonable_python(output["structured_response"]))

        count_findings(output.get("findings", []))

        async def decision() -> Chunks:
            yield AIMessageChunk(
                content=text,
                response_metadata={
                    "unsway": {key: to_jsonable_python(output[key]) for key in _TEAM_FIELDS if key in output}
                },
                usage_metadata=usage_metadata_of(output["usage"]),
            )

        return decision(), Found(output.get("findings", []), output["warnings"])


@dataclass(frozen=True)
class HostedModel:
    name: str
    model: BaseChatModel
    cleaner: RequestCleaner
    settings = (
        "temperature",
        "top_p",
        "max_tokens",
        "max_completion_tokens",
        "stop",
        "seed",
        "options",
        "response_format",
    )

    async def reply(self, messages: list[BaseMessage], body: Item) -> tuple[Chunks, Found]:
        settings = {name: body[name] for name in self.settings if body.get(name) is not None}
        if "max_completion_tokens" in settings:
            settings["max_tokens"] = settings.pop("max_completion_tokens")
        if isinstance(settings.get("stop"), str):
            settings["stop"] = [settings["stop"]]
        settings.pop("response_format", None)
        if schema := _schema_of(body):
            settings["json_schema"] = schema
        asked_again = self.model.bind(options=settings["options"]) if "options" in settings else self.model
        sent, found = await self.cleaner.read(messages, replier_of(asked_again, settings.get("options")))
        return self._stream(messages if self.cleaner.monitor else sent, settings, found), found

    async def _stream(self, messages: list[BaseMessage], settings: dict[str, Any], found: Found) -> Chunks:
        stream: Any = self.model.astream(messages, **settings)
        async with aclosing(stream):
            async for chunk in stream:
                yield chunk
        if found.second_opinion:
            yield AIMessageChunk(content="", usage_metadata=usage_metadata_of(found.second_opinion["usage"]))


class Hosted:
    def __init__(self, backend: Backend, cleaner: RequestCleaner) -> None:
        self._backend, self._cleaner = backend, cleaner

    async def models(self) -> Response:
        model = {"id": self._backend.name, "object": "model", "created": 0, "owned_by": "unsway"}
        return json_response({"object": "list", "data": [model]})

    async def complete(self, request: Request) -> Response:
        body = await read_object(request)
        return await while_connected(request, self._complete(body))

    async def respond(self, request: Request) -> Response:
        body = as_chat_request(await read_object(request))
        return await while_connected(request, self._respond(body))

    async def _begin(self, body: Item) -> tuple[AIMessageChunk, Chunks, dict[str, str]]:
        """The first chunk is awaited, so that a bad setting is still an error's status."""
        chunks, found = await self._backend.reply(_checked_messages(body), body)
        known = {*_ALWAYS_READ, *self._backend.settings}
        ignored = [name[:40] for name, value in body.items() if name not in known and value is not None]
        headers = self._cleaner.report("hosted", found, ignored[:_MOST_IGNORED_NAMES])
        return await anext(chunks), chunks, headers

    async def _respond(self, body: Item) -> Response:
        reply, chunks, headers = await self._begin(body)
        head: Item = {"id": f"resp_{uuid4().hex}", "object": "response", "created_at": int(time.time())}
        head |= {"model": self._backend.name, "tools": [], "tool_choice": "none", "parallel_tool_calls": False}
        if body.get("stream"):
            return StreamingResponse(events_of(head, reply, chunks), headers=headers, media_type="text/event-stream")
        async for chunk in chunks:
            reply += chunk
        return json_response(response_of(head, reply), headers=headers)

    async def _complete(self, body: Item) -> Response:
        reply, chunks, headers = await self._begin(body)
        head = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time()), "model": self._backend.name}
        if body.get("stream"):
            options = body.get("stream_options")
            events = _events(head, reply, chunks, isinstance(options, dict) and bool(options.get("include_usage")))
            return StreamingResponse(events, headers=headers, media_type="text/event-stream")
        async for chunk in chunks:
            reply += chunk
        message = {"role": "assistant", "content": reply.text}
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
        completion = head | {"object": "chat.completion", "choices": [choice], "usage": _usage(reply)}
        return json_response(completion | _details(reply), headers=headers)


async def _events(head: Item, first: AIMessageChunk, rest: Chunks, with_usage: bool) -> AsyncIterator[str]:
    def event(fields: Item) -> str:
        return f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | fields)}\n\n"

    def delta(fields: Item, finish_reason: str | None = None) -> Item:
        return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}

    reply = first
    async with aclosing(rest):
        yield event(delta({"role": "assistant", "content": first.text}))
        try:
            async for chunk in rest:
                reply += chunk
                if chunk.text:
                    yield event(delta({"content": chunk.text}))
        except Exception as error:
            yield f"data: {json.dumps(error_body(500, first_line(error)))}\n\n"
            return
    yield event(delta({}, _finish_reason(reply)) | _details(reply))
    if with_usage:
        yield event({"choices": [], "usage": _usage(reply)})
    yield "data: [DONE]\n\n"


def _checked_messages(body: Item) -> list[BaseMessage]:
    if is_too_long(Chat(), body):
        raise InputError(f"The conversation is longer than the limit of {MOST_READ:,} characters.")
    messages = Conversation(Chat(), body).messages
    if body.get("tools") or body.get("functions") or any(isinstance(message, ToolMessage) for message in messages):
        raise InputError("This model takes no tools, and only the roles system, developer, user and assistant.")
    if body.get("n") not in (None, 1):
        raise InputError("This model gives one choice: n must be 1.")
    if not messages or not isinstance(messages[-1], HumanMessage):
        raise InputError("The last message must be the user's.")
    if any(attachments_of(message.content) for message in messages):
        raise InputError("This model reads only text.")
    return messages


def _schema_of(body: Item) -> dict[str, Any] | None:
    match body.get("response_format"):
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
    raise InputError("response_format must be text, json_object, or json_schema with a schema.")


def _finish_reason(reply: AIMessageChunk) -> str:
    return cast(str, reply.response_metadata.get("finish_reason", "stop"))


def _usage(reply: AIMessageChunk) -> dict[str, int]:
    used = usage_of(reply)
    read, written = used["input_tokens"], used["output_tokens"]
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _details(reply: AIMessageChunk) -> Item:
    """A team's votes and reasons, or how a model was steered."""
    return {"unsway": reply.response_metadata.get("unsway", reply.response_metadata)}
