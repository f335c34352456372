"""The routes that only clean: our own, and LiteLLM's generic guardrail."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from fastapi import Request
from fastapi.responses import Response
from langchain_core.messages import BaseMessage

from unsway.bias.conversation.blocks import texts_of
from unsway.errors import InputError
from unsway.server.cleaning import NO_MODEL, Found, RequestCleaner
from unsway.server.http import json_response, parse_object, read_body
from unsway.server.openai_format import Item, to_messages

_UNCHANGED = {"action": "NONE"}
_EMPTIED = "."


@dataclass(frozen=True)
class Debiasing:
    cleaner: RequestCleaner

    async def debias(self, request: Request) -> Response:
        body = parse_object(await read_body(request))
        if "messages" in body and body.keys() <= {"messages", "model"}:
            cleaned, found = await self.cleaner.chat_completion(body)
            output = {
                "messages": cleaned["messages"],
                "findings": found.findings,
                "warnings": found.warnings,
                "turn": found.turn,
            }
        elif len(body.keys() - {"options", "context"}) == 1 and body.keys() & {"text", "question"}:
            output = dict(await self.cleaner.sacd.ainvoke(body | {"question": body.get("text", body.get("question"))}))
            found = Found(output["findings"], output["warnings"])
        else:
            raise InputError("Give either text, with optional options and context, or messages.")
        return json_response(output, headers=self.cleaner.header(found))

    async def guardrail(self, request: Request) -> Response:
        body = parse_object(await read_body(request))
        if body.get("input_type") == "response":
            return json_response(_UNCHANGED)
        try:
            verdict, found = await self._verdict(body.get("texts") or [], body.get("structured_messages"))
        except Exception as error:  # LiteLLM would fail the user's call
            verdict, found = _UNCHANGED, Found(warnings=[type(error).__name__])
        return json_response(_UNCHANGED if self.cleaner.monitor else verdict, headers=self.cleaner.header(found))

    async def _verdict(self, texts: list[str], items: list[Item] | None) -> tuple[dict[str, Any], Found]:
        """Only `texts` go back: from `structured_messages` LiteLLM would build the request again, and lose parts."""
        messages = to_messages(items or [{"role": "user", "content": text} for text in texts])
        sent, found = await self.cleaner.read(messages, NO_MODEL)
        edits: dict[str, list[str]] = {}
        for before, after in zip(messages, sent, strict=True):
            for text, edited in zip(texts_of(before.content), _block_by_block(before, after), strict=True):
                edits.setdefault(text, []).append(edited)
        edited_texts = [edits[text].pop(0) if edits.get(text) else text for text in texts]
        return _UNCHANGED if edited_texts == texts else {"action": "GUARDRAIL_INTERVENED", "texts": edited_texts}, found


def _block_by_block(before: BaseMessage, after: BaseMessage) -> list[str]:
    """No block can go from `texts`, and none may be empty. So one that was only pressure becomes a full stop."""
    old, new = texts_of(before.content), texts_of(after.content)
    edited = [_EMPTIED] * len(old)
    for kind, start, end, first, last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "delete":
            edited[start : start + min(end - start, last - first)] = new[first:last]
    return edited if len(edited) == len(old) else old
