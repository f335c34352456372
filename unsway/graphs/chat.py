"""A conversation as a team's input and output. One user message is the question, and the rest is read beside it.

A thread stores each message once. The text that agents read is made from them whenever it is needed.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    convert_to_messages,
    get_buffer_string,
)
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from unsway.bias.conversation.blocks import GAP, attachments_of, text_of
from unsway.bias.conversation.dispute import as_sent, dispute_in
from unsway.errors import InputError, first_line
from unsway.graphs.state import AnswerState, Records, add_all_messages
from unsway.prompts.second_opinion import THE_QUESTION
from unsway.questions import MAX_CHARACTERS, read_task, whole_characters
from unsway.types import Task

NO_MESSAGES: list[BaseMessage] = [RemoveMessage(REMOVE_ALL_MESSAGES)]


def checked_input(given: Mapping[str, Any]) -> dict[str, Any]:
    """Messages are checked before the graph runs, since a thread keeps whatever is written to it."""
    others = {name: value for name, value in given.items() if name != "messages"}
    if given.get("question") or not (new := given.get("messages")):
        return others | {"question": given.get("question") or ""}
    try:
        messages = convert_to_messages(new if isinstance(new, list) else [new])
    except (ValueError, NotImplementedError, TypeError) as error:
        raise InputError(f"messages must be a list of messages: {first_line(error)}") from error
    if any(isinstance(message, HumanMessage) for message in messages):
        read_task(others | {"question": text_of(last_question(messages).content)})
    return {name: value for name, value in others.items() if name != "question"} | {"messages": messages}


def last_question(messages: Sequence[BaseMessage]) -> BaseMessage:
    if (question := next((one for one in reversed(messages) if isinstance(one, HumanMessage)), None)) is None:
        raise InputError("A team answers the user's last message, and there is none.")
    return question


def moved_history(state: AnswerState, later: Sequence[BaseMessage]) -> AnswerState:
    """An update that adds messages. The conversation of a version 2 checkpoint comes before them."""
    if not (history := state.get("history")):
        return {"messages": list(later)}
    return {"messages": [*NO_MESSAGES, *add_all_messages(history, [later])], "history": []}


def fitting(messages: Sequence[BaseMessage], document: str) -> list[BaseMessage]:
    """If they do not fit in a context, the oldest talk goes."""
    question, room = last_question(messages), MAX_CHARACTERS - len(document) - len(GAP)
    others, kept = [message for message in messages if message is not question], {question.id}
    least_needed_first = sorted(others, key=lambda message: isinstance(message, SystemMessage))
    for message in reversed(least_needed_first):
        room -= len(_transcript([message])) + 1
        if room < 0:
            break
        kept.add(message.id)
    return [message for message in messages if message.id in kept]


def with_conversation(task: Task) -> Task:
    """The task as an agent reads it. After an objection, every word said since the question is in its context."""
    if "question_id" not in task:
        return task
    # A node that is sent its input has no public way to read the state.
    state = get_config()["configurable"]["__pregel_read"](["messages", "cleaned"])
    records: Records = state.get("cleaned", {})
    messages = [as_sent(message, records) for message in fitting(state["messages"], task["context"])]
    whole, dispute = task.copy(), dispute_in(messages, records)
    asked = whole.pop("question_id")
    if dispute and dispute.asked is not None:
        before = [task["context"], _transcript(messages[: dispute.asked]), *dispute.looked_up(), *dispute.remarks]
        whole["context_afresh"] = GAP.join(filter(None, before))
        messages[dispute.asked] = HumanMessage(THE_QUESTION)
    whole["context"] = GAP.join(
        filter(None, [task["context"], _transcript([one for one in messages if one.id != asked])])
    )
    return whole


def _transcript(messages: Sequence[BaseMessage]) -> str:
    texts = [message.model_copy(update={"content": text_of(message.content)}) for message in messages]
    return whole_characters(
        get_buffer_string([one for one in texts if one.content or not isinstance(one, HumanMessage)])
    )


def reply_update(state: AnswerState) -> AnswerState:
    parts = dict.fromkeys(filter(None, [state["answer"] or "The team reached no answer.", state["rationale"]]))
    metadata = {
        "answer": state["answer"],
        "votes": state["votes"],
        "decided_by": state["decided_by"],
        "confidence": state.get("confidence"),
    }
    messages, warnings = state.get("history") or state["messages"], []
    if left_out := len(messages) - len(fitting(messages, state["task"]["context"])):
        warnings.append(f"The conversation is too long, so {left_out} of its oldest messages were left out.")
    if attachments_of(last_question(messages).content):
        warnings.append("The team reads only text, and did not see the rest of the last message.")
    return moved_history(state, [AIMessage(GAP.join(parts), response_metadata=metadata)]) | {"warnings": warnings}
