"""A conversation as a team's input and output. The last user message is the question, and the rest its context."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, get_buffer_string
from langgraph.graph import add_messages

from unsway.errors import InputError, first_line
from unsway.graphs.state import State
from unsway.questions import MAX_CHARACTERS


def read_conversation(history: list[Any], new: Any) -> list[BaseMessage]:
    """What the thread holds, with the new messages."""
    try:
        messages: Any = add_messages(history, new)
    except (ValueError, NotImplementedError, TypeError) as error:
        raise InputError(f"messages must be a list of messages: {first_line(error)}") from error
    if not any(isinstance(message, HumanMessage) for message in messages):
        raise InputError("A team answers the user's last message, and there is none.")
    return messages


def last_question(messages: Sequence[BaseMessage]) -> BaseMessage:
    return next(message for message in reversed(messages) if isinstance(message, HumanMessage))


def background(messages: Sequence[BaseMessage], document: str) -> list[BaseMessage]:
    """All but the question, other agents' work after it too, without the oldest that do not fit in a context."""
    question, room, kept = last_question(messages), MAX_CHARACTERS - len(document) - 2, []
    for message in reversed([message for message in messages if message is not question]):
        room -= len(get_buffer_string([message])) + 1
        if room < 0:
            break
        kept.append(message)
    return kept[::-1]


def as_context(messages: Sequence[BaseMessage], document: str) -> str:
    return "\n\n".join(filter(None, [document, get_buffer_string(messages)]))


def _warnings_of(messages: Sequence[BaseMessage], kept: Sequence[BaseMessage]) -> list[str]:
    warnings = []
    if left_out := len(messages) - 1 - len(kept):
        warnings.append(f"The conversation is too long, so its first {left_out} messages were left out.")
    if any(block["type"] != "text" for block in last_question(messages).content_blocks):
        warnings.append("The team reads only text, and did not see the rest of the last message.")
    return warnings


def reply_update(state: State) -> Mapping[str, Any]:
    parts = dict.fromkeys(filter(None, [state["answer"] or "The team reached no answer.", state["rationale"]]))
    metadata = {"answer": state["answer"], "votes": state["votes"], "decided_by": state["decided_by"]}
    messages = [*state["history"], AIMessage("\n\n".join(parts), id=str(uuid4()), response_metadata=metadata)]
    warnings = _warnings_of(state["history"], background(state["history"], state["document"]))
    return {"messages": messages, "history": messages, "warnings": warnings}
