"""Conversations, reshaped for models whose chat template is strict or missing."""

from collections.abc import Mapping, Sequence
from typing import Any

Message = dict[str, str]


def alternating(messages: Sequence[Message]) -> list[Message]:
    """The same conversation as turns of user and assistant, with system text spoken by the user."""
    turns = [{"role": "user", "content": ""}]
    for message in messages:
        role = "assistant" if message["role"] == "assistant" else "user"
        if turns[-1]["role"] != role:
            turns.append({"role": role, "content": ""})
        turns[-1]["content"] = "\n\n".join(filter(None, [turns[-1]["content"], message["content"]]))
    return turns


def plain_transcript(messages: Sequence[Message]) -> str:
    lines = [f"{message['role'].capitalize()}: {message['content']}" for message in messages]
    return "\n".join([*lines, "Assistant:"])


def object_request(schema: Mapping[str, Any]) -> str:
    """Decoding only forces the form. Unless it is told of it, a model pours prose into the first field."""
    # Not the schema itself, which a small model would parrot.
    fields = [
        f"{name} ({field['description']})" if "description" in field else name
        for name, field in schema.get("properties", {}).items()
    ]
    keys = f", with the keys {', '.join(fields)}" if fields else ""
    return f"\n\nReply briefly in JSON{keys}."
