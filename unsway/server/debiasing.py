"""The routes that only clean: our own, and LiteLLM's generic guardrail."""

from dataclasses import dataclass
from difflib import SequenceMatcher

from fastapi import Request
from fastapi.responses import Response
from langchain_core.messages import BaseMessage
from pydantic import ValidationError

from unsway.bias.conversation.blocks import texts_of
from unsway.errors import InputError
from unsway.server.cleaning import NO_MODEL, Found, RequestCleaner, count_findings
from unsway.server.formats.format import Conversation, Item
from unsway.server.formats.openai import Chat
from unsway.server.formats.routes import format_of, is_too_long
from unsway.server.http import json_response, read_object, while_connected

_UNCHANGED = {"action": "NONE"}
_EMPTIED = "."


@dataclass(frozen=True)
class Debiasing:
    cleaner: RequestCleaner

    async def debias(self, request: Request) -> Response:
        return await while_connected(request, self._debias(await read_object(request)))

    async def _debias(self, body: Item) -> Response:
        if (api := format_of(body)) and not body.keys() & {"question", "options", "context"}:
            try:
                cleaned, found = await self.cleaner.clean(api, body)
            except (LookupError, TypeError, AttributeError, ValidationError):
                raise InputError(f"A message in {api.key} has an unexpected shape.") from None
            output = cleaned | {"findings": found.findings, "warnings": found.warnings, "turn": found.turn}
        elif len(body.keys() - {"options", "context"}) == 1 and body.keys() & {"text", "question"}:
            output = dict(await self.cleaner.sacd.ainvoke(body | {"question": body.get("text", body.get("question"))}))
            count_findings((found := Found(output["findings"], output["warnings"])).findings)
        else:
            raise InputError("Give either text, with optional options and context, or messages, input or contents.")
        return json_response(output, headers=self.cleaner.report("debias", found))

    async def guardrail(self, request: Request) -> Response:
        body = await read_object(request)
        if body.get("input_type") == "response":
            return json_response(_UNCHANGED)
        verdict, found = await while_connected(request, self._verdict(body))
        said = self.cleaner.report("guardrail", found)
        return json_response(_UNCHANGED if self.cleaner.monitor else verdict, headers=said)

    async def _verdict(self, body: Item) -> tuple[Item, Found]:
        if not (request := {"messages": body.get("structured_messages")})["messages"]:
            return _UNCHANGED, Found(unread="no conversation")  # such as a text to embed, or to read aloud
        if is_too_long(Chat(), request):
            return _UNCHANGED, Found(unread="too long")
        try:
            return await self._edited(body.get("texts") or [], Conversation(Chat(), request).messages)
        except Exception as error:  # LiteLLM would fail the user's call
            return _UNCHANGED, Found(warnings=[type(error).__name__], unread="malformed")

    async def _edited(self, texts: list[str], messages: list[BaseMessage]) -> tuple[Item, Found]:
        """Only `texts` go back: from `structured_messages` LiteLLM would build the request again, and lose parts."""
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
