"""Noting what a user wrote and what a model was sent, from the states and updates of a run."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from unsway.bias.conversation.blocks import attachments_of, texts_of
from unsway.bias.conversation.dispute import UNSEEN
from unsway.traces.plain import tool_calls_of
from unsway.traces.schema import Conversation, Run


def note_conversation(run: Run, state: Mapping[str, Any]) -> None:
    if run.graph != "conversation":
        if (
            run.conversation is None
            and state.get("turns") is not None
            and len(state.get("messages", [])) > 1
            and "question" not in state
        ):
            run.conversation = Conversation(written=[_shown(message, message.content) for message in state["messages"]])
    elif "sent" in state and run.conversation:
        run.conversation.sent = [_shown(message, message.content) for message in state["sent"]]
        for shown in run.conversation.written:
            record = state["records"].get(str(shown["id"]), {})
            shown |= {"noted": "second_opinion" in record} if "turn" in record else {}
        run.output["debiased_question"] = _last_question(run.conversation.sent)
    elif "messages" in state:
        records, written = state["records"], []
        for message in state["messages"]:  # by now the history may hold the cleaned words
            record = records.get(str(message.id), {})
            written.append(_shown(message, record.get("original", message.content)) | {"turn": record.get("turn")})
        run.conversation, run.task = Conversation(written=written), {"question": _last_question(written)}
        run.output["findings"] = [finding for record in records.values() for finding in record["findings"]]


def _shown(message: BaseMessage, content: Any) -> dict[str, Any]:
    """Without its images and files, which may be megabytes."""
    parts = [*texts_of(content), *["[an attachment]"] * len(attachments_of(content))]
    parts += [f"[calls {call['name'] or 'a tool'}]" for call in tool_calls_of(message)]
    parts += ["[earlier messages, which the upstream holds]"] * (message.id in UNSEEN)
    return {"role": message.type, "content": "\n\n".join(filter(None, parts)), "id": message.id}


def _last_question(messages: Sequence[Mapping[str, Any]]) -> str:
    return next((message["content"] for message in reversed(messages) if message["role"] == "human"), "")
