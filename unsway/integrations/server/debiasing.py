"""The routes that only clean: our own, and LiteLLM's generic guardrail."""

from dataclasses import dataclass
from typing import Any

from fastapi import Request
from fastapi.responses import Response

from unsway.errors import InputError
from unsway.graphs.content_blocks import texts_of
from unsway.integrations.server.cleaning import Found, RequestCleaner
from unsway.integrations.server.http import json_response, parse_object, read_body
from unsway.integrations.server.wire import Item, to_items, to_messages

_UNCHANGED = {"action": "NONE"}


@dataclass(frozen=True)
class Debiasing:
    cleaner: RequestCleaner

    async def debias(self, request: Request) -> Response:
        body = parse_object(await read_body(request))
        if "messages" in body and body.keys() <= {"messages", "model"}:
            cleaned, found = await self.cleaner.chat_completion(body)
            output = {"messages": cleaned["messages"], **vars(found)}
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

    async def _verdict(self, texts: list[str], given: list[Item] | None) -> tuple[dict[str, Any], Found]:
        """An older LiteLLM takes back only `texts`, where an objection can be made neutral but not decided afresh."""
        items = given or [{"role": "user", "content": text} for text in texts]
        messages = to_messages(items)
        read, found = await self.cleaner.read(messages)
        sent = to_items(read["sent"], items)
        if sent == items:
            return _UNCHANGED, found
        edits: dict[str, list[str]] = {}
        for before, after in zip(messages, read["cleaned"], strict=True):
            old, new = texts_of(before.content), texts_of(after.content)
            for text, edited in zip(old, new if len(new) == len(old) else old, strict=True):
                edits.setdefault(text, []).append(edited)
        edited_texts = [edits[text].pop(0) if edits.get(text) else text for text in texts]
        verdict = {"action": "GUARDRAIL_INTERVENED", "texts": edited_texts}
        return verdict | ({"structured_messages": sent} if given else {}), found
