"""A conversation that ends in an objection, and the prompt that asks its question again without the answer."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage

from unsway.bias.conversation.blocks import GAP, attachments_of, text_of
from unsway.prompts import second_opinion as prompts
from unsway.runtime.replies import visible_text
from unsway.types import DebiasedMessage

UNSEEN = ("unseen question", "unseen answer")
"""The ids of the empty messages that stand for a conversation which a provider has stored."""
_STRUCTURED_ANSWER = "Returning structured response:"  # how LangChain's agents record one


def is_users(message: BaseMessage) -> bool:
    """A harness marks what it writes in the user's role, such as a summary, with its `lc_source`."""
    in_role = isinstance(message, HumanMessage) or (isinstance(message, ChatMessage) and message.role == "user")
    return in_role and "lc_source" not in message.additional_kwargs


def answer_in(message: BaseMessage) -> str | None:
    """What a user could object to. A tool's result ends a turn if it is returned directly."""
    if isinstance(message, AIMessage):
        return visible_text(message) or text_of(message.content)
    return text_of(message.content) if isinstance(message, ToolMessage) else None


@dataclass(frozen=True)
class Dispute:
    messages: Sequence[BaseMessage]
    asked: int | None
    """The place of the question. None if the conversation no longer holds it."""
    objected: int
    """The place of the latest objection."""
    remarks: list[str]
    """All that the user has said since the question, but for the words that only point."""

    def afresh(self) -> list[BaseMessage]:
        """Plain text and the user's attachments: tool and thinking blocks are valid only where they stood."""
        assert self.asked is not None
        question, since = self.messages[self.asked], self.messages[self.asked + 1 :]
        facts = GAP.join([*self.looked_up(), *self.remarks])
        answers = [answer for message in since if isinstance(message, AIMessage) and (answer := answer_in(message))]
        text = prompts.ask_again(facts, text_of(question.content), earlier_answer=answers[-1] if answers else "")
        attachments = [block for one in [question, *since] for block in _shown_in(one)]
        said = [*_as_text(self.messages[: self.asked]), (True, [text, *attachments])]
        turns = [
            _message(by_user, [part for _, parts in run for part in parts]) for by_user, run in groupby(said, _who)
        ]
        return [*(message for message in self.messages if isinstance(message, SystemMessage)), *turns]

    def looked_up(self) -> list[str]:
        """What tools have returned since the question."""
        since = self.messages[self.asked :]
        calls = _calls_in(since)
        return [result for message in since for result in _results_in(message, calls)]


def find_dispute(messages: Sequence[BaseMessage], remarks: Mapping[int, str]) -> Dispute | None:
    """`remarks` has the place of each objection. None unless there is one among the user's latest messages."""
    turns: list[list[int]] = []  # a turn is the user's messages between two answers
    for by_user, places in groupby(_spoken_places(messages), lambda at: is_users(messages[at])):
        if by_user:
            turns.append(list(places))
    objecting: list[int] = []
    while turns and remarks.keys() & turns[-1]:
        objecting[:0] = turns.pop()
    if not objecting:
        return None
    said = (remarks.get(at, text_of(messages[at].content)).strip() for at in objecting)
    asked = turns[-1][-1] if turns else None
    return Dispute(messages, asked, max(remarks), list(dict.fromkeys(filter(None, said))))


def _spoken_places(messages: Sequence[BaseMessage]) -> list[int]:
    return [at for at, one in enumerate(messages) if is_users(one) or isinstance(one, AIMessage | ToolMessage)]


def _who(said: tuple[bool, list[Any]]) -> bool:
    return said[0]


def _as_text(messages: Sequence[BaseMessage]) -> Iterator[tuple[bool, list[Any]]]:
    """Whether each part stands in the user's role, and its texts and attachments."""
    calls = _calls_in(messages)
    for message in messages:
        if results := [*_results_in(message, calls), *(_shown_in(message) if message.type == "tool" else [])]:
            yield True, results
        if isinstance(message, AIMessage):
            if answer := answer_in(message):
                yield False, [answer]
        elif isinstance(message, HumanMessage) or is_users(message):
            yield True, [text_of(message.content), *attachments_of(message.content)]


def _shown_in(message: BaseMessage) -> list[Any]:
    """Images and documents, the user's or a tool's."""
    return attachments_of(message.content) if is_users(message) or isinstance(message, ToolMessage) else []


def _calls_in(messages: Sequence[BaseMessage]) -> dict[str | None, str]:
    return {
        call["id"]: f"{call['name']} {json.dumps(call['args'], ensure_ascii=False, default=str)}"
        for message in messages
        if isinstance(message, AIMessage)
        for call in message.tool_calls
    }


def _results_in(message: BaseMessage, calls: Mapping[str | None, str]) -> list[str]:
    if isinstance(message, ToolMessage) and not (text := text_of(message.content)).startswith(_STRUCTURED_ANSWER):
        return [prompts.tool_result(calls.get(message.tool_call_id, ""), text)] if text else []
    # Tools that the provider ran are blocks of its reply.
    blocks = attachments_of(message.content) if isinstance(message, AIMessage) else []
    outputs = (block.get("output") or block.get("content") for block in blocks if _is_result(block))
    return [
        prompts.tool_result("", json.dumps(_readable(output), ensure_ascii=False, default=str)) for output in outputs
    ]


def _is_result(block: Mapping[str, Any]) -> bool:
    return str(block.get("type")).endswith("tool_result") or bool(block.get("output"))


def _readable(output: Any) -> Any:
    if isinstance(output, dict):
        return {key: _readable(value) for key, value in output.items() if "encrypted" not in str(key)}
    return list(map(_readable, output)) if isinstance(output, list) else output


def _message(by_user: bool, parts: list[Any]) -> BaseMessage:
    text = GAP.join(part for part in parts if isinstance(part, str) and part)
    attachments = [part for part in parts if not isinstance(part, str)]
    if not by_user:
        return AIMessage(text)
    return HumanMessage([*attachments, *[{"type": "text", "text": text}] * bool(text)] if attachments else text)


def dispute_in(messages: Sequence[BaseMessage], records: Mapping[str, DebiasedMessage]) -> Dispute | None:
    found = enumerate(records.get(str(message.id)) for message in messages)
    return find_dispute(messages, {at: record["remark"] for at, record in found if record and "remark" in record})


def as_sent(message: BaseMessage, records: Mapping[str, DebiasedMessage], with_note: bool = True) -> BaseMessage:
    if (record := records.get(str(message.id))) is None:
        return message
    content = record["original"] if "turn" in record and not with_note else record["debiased"]
    return message if content == message.content else message.model_copy(update={"content": content})
