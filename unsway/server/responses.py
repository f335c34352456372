"""OpenAI's Responses format: a request as a chat request, and a reply as an object or as events."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from itertools import count

from langchain_core.messages import AIMessageChunk

from unsway.bias.conversation.blocks import attachments_of, text_of
from unsway.errors import InputError, first_line
from unsway.runtime.replies import usage_metadata_of, usage_of
from unsway.server.formats.format import Item


def as_chat_request(body: Item) -> Item:
    if body.get("previous_response_id") or body.get("conversation"):
        raise InputError("This server stores no conversation. Send all of it as input.")
    chat = dict(body)
    given, instructions, text = (chat.pop(name, None) for name in ("input", "instructions", "text"))
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError("input must be a text or a list of messages.")
    chat["messages"] = [{"role": "system", "content": instructions}] * bool(instructions) + list(map(_as_text, items))
    chat["max_tokens"] = chat.pop("max_output_tokens", None)
    if isinstance(text, dict) and isinstance(wanted := text.get("format"), dict):
        chat["response_format"] = {"type": wanted.get("type"), "json_schema": wanted}
    return chat


def _as_text(item: Item) -> Item:
    content = item.get("content")
    is_text = (
        isinstance(content, list) and all(isinstance(one, dict) for one in content) and not attachments_of(content)
    )
    return item | {"content": text_of(item["content"])} if is_text else item


def response_of(head: Item, reply: AIMessageChunk) -> Item:
    is_cut = reply.response_metadata.get("finish_reason") == "length"
    return head | {
        "status": "incomplete" if is_cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
        "output": [_message(head, "completed", [_part(reply.text)])],
        "usage": {
            **usage_metadata_of(usage_of(reply)),
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
        "unsway": reply.response_metadata.get("unsway", reply.response_metadata),
    }


async def events_of(
    head: Item, reply: AIMessageChunk, rest: AsyncGenerator[AIMessageChunk, None]
) -> AsyncIterator[str]:
    numbers, place = count(), {"item_id": f"msg_{head['id']}", "output_index": 0, "content_index": 0}

    def event(kind: str, **fields: object) -> str:
        return f"event: {kind}\ndata: {json.dumps({'type': kind, 'sequence_number': next(numbers), **fields})}\n\n"

    async with aclosing(rest):
        yield event("response.created", response=head | {"status": "in_progress", "output": []})
        yield event("response.output_item.added", output_index=0, item=_message(head, "in_progress", []))
        yield event("response.content_part.added", **place, part=_part(""))
        yield event("response.output_text.delta", **place, delta=reply.text, logprobs=[])
        try:
            async for chunk in rest:
                reply += chunk
                yield event("response.output_text.delta", **place, delta=chunk.text, logprobs=[])
        except Exception as error:
            yield event("error", code="server_error", message=first_line(error), param=None)
            return
    response = response_of(head, reply)
    yield event("response.output_text.done", **place, text=reply.text, logprobs=[])
    yield event("response.content_part.done", **place, part=_part(reply.text))
    yield event("response.output_item.done", output_index=0, item=response["output"][0])
    yield event(f"response.{response['status']}", response=response)


def _message(head: Item, status: str, content: list[Item]) -> Item:
    return {"type": "message", "id": f"msg_{head['id']}", "role": "assistant", "status": status, "content": content}


def _part(text: str) -> Item:
    return {"type": "output_text", "text": text, "annotations": []}
