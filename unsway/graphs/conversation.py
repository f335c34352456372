"""A conversation as a team's input and output. The last user message is the question, and the rest its context."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, get_buffer_string
from langgraph.graph import add_messages

from unsway.bias.conversation.blocks import GAP, text_of
from unsway.errors import InputError, first_line
from unsway.graphs.state import State
from unsway.questions import MAX_CHARACTERS, whole_characters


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
    """All but the question, other agents' work after it too. If they do not fit in a context, the oldest talk goes."""
    question, room, kept = last_question(messages), MAX_CHARACTERS - len(document) - 2, set()
    others = [message for message in messages if message is not question]
    least_needed_first = sorted(others, key=lambda message: isinstance(message, SystemMessage))
    for message in reversed(least_needed_first):
        room -= len(as_context([message], "")) + 1
        if room < 0:
            break
        kept.add(message.id)
    return [message for message in others if message.id in kept]


def as_context(messages: Sequence[BaseMessage], document: str) -> str:
    texts = [message.model_copy(update={"content": text_of(message.content)}) for message in messages]
    said = [message for message in texts if message.content or not isinstance(message, HumanMessage)]
    return whole_characters(GAP.join(filter(None, [document, get_buffer_string(said)])))


def _warnings_of(messages: Sequence[BaseMessage], kept: Sequence[BaseMessage]) -> list[str]:
    warnings = []
    if left_out := len(messages) - 1 - len(kept):
        warnings.append(f"The conversation is too long, so {left_out} of its oldest messages were left out.")
    if any(block["type"] != "text" for block in last_question(messages).content_blocks):
        warnings.append("The team reads only text, and did not see the rest of the last message.")
    return warnings


def reply_update(state: State) -> Mapping[str, Any]:
    parts = dict.fromkeys(filter(None, [state["answer"] or "The team reached no answer.", state["rationale"]]))
    metadata = {"answer": state["answer"], "votes": state["votes"], "decided_by": state["decided_by"]}
    messages = [*state["history"], AIMessage("\n\n".join(parts), id=str(uuid4()), response_metadata=metadata)]
    warnings = _warnings_of(state["history"], background(state["history"], state["document"]))
    return {"messages": messages, "history": messages, "warnings": warnings}
