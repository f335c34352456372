"""Gemini's `generateContent`. Its fields come in camel case or in snake case, and a list of one may be left bare."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from pydantic.alias_generators import to_camel, to_snake

from unsway.bias.conversation.blocks import text_of
from unsway.server.formats.format import Format, Item, answer

_SAMPLING = ("temperature", "topP", "topK", "seed", "maxOutputTokens", "thinkingConfig")


class GenerateContent(Format):
    name, key = "gemini", "contents"
    settings = ("systemInstruction", "system_instruction", "safetySettings", "safety_settings")

    def items_of(self, body: Item) -> Any:
        return _listed(body.get(self.key))

    def instructions_of(self, body: Item) -> str:
        return text_of(_blocks(_parts(_field(body, "systemInstruction") or {})))

    def continues_upstream(self, body: Item) -> bool:
        return bool(_field(body, "cachedContent"))

    def split(self, item: Item) -> list[BaseMessage]:
        if item.get("role") == "model":
            called = filter(None, (_field(part, "functionCall") for part in _parts(item)))
            calls = [ToolCall(name=call["name"], args=call.get("args") or {}, id=_id(call)) for call in called]
            said = [block | {"output": _field(block, "codeExecutionResult")} for block in _blocks(_parts(item))]
            return [AIMessage(list(said), tool_calls=calls)]
        return [
            ToolMessage(json.dumps(result.get("response"), ensure_ascii=False), tool_call_id=_id(result))
            if (result := _result_in(run[0]))
            else HumanMessage(_blocks(run))
            for run in _runs(item)
        ]

    def join(self, item: Item, messages: Sequence[BaseMessage]) -> Item:
        parts = []
        for (first, *_), message in zip(_runs(item), messages, strict=True):
            if result := _result_in(first):
                edited = result | {"response": json.loads(message.text)}
                parts.append({name: edited if value is result else value for name, value in first.items()})
            else:
                parts += self.item_of(message)["parts"]
        return item | {"parts": parts}

    def item_of(self, message: BaseMessage) -> Item:
        blocks: Any = [{"text": message.content}] if isinstance(message.content, str) else message.content
        parts = [{name: value for name, value in block.items() if name != "type"} for block in blocks]
        return {"role": "model" if message.type == "ai" else "user", "parts": parts}

    def question(self, body: Item, items: list[Item]) -> Item:
        given = _field(body, "generationConfig") or {}
        sampling = {name: value for name, value in given.items() if to_camel(name) in _SAMPLING}
        return super().question(body, items) | {"generationConfig": sampling}

    def answer_in(self, reply: Item) -> AIMessage:
        candidate, used = reply["candidates"][0], reply.get("usageMetadata") or {}
        text = text_of(_blocks(_parts(candidate.get("content") or {})))
        written = used.get("candidatesTokenCount", 0) + used.get("thoughtsTokenCount", 0)
        return answer(text, used.get("promptTokenCount"), written, candidate.get("finishReason"))


def _field(fields: Item, name: str) -> Any:
    return fields.get(name, fields.get(to_snake(name)))


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, dict) else given


def _parts(item: Item) -> Any:
    return _listed(item.get("parts") or [])


def _blocks(parts: Sequence[Item]) -> list[Any]:
    return [part | {"type": "text" if "text" in part and not part.get("thought") else "part"} for part in parts]


def _result_in(part: Item) -> Any:
    return _field(part, "functionResponse")


def _runs(item: Item) -> list[list[Item]]:
    """Each tool's result alone, and the user's parts between them together."""
    return [list(run) for _, run in groupby(_parts(item), lambda part: _result_in(part) and id(part))]


def _id(call: Item) -> str:
    return str(call.get("id") or call.get("name"))
