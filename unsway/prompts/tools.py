"""Tools as plain text, for a chat template that knows none. The format is the one that most open models learnt."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unsway.prompts.chat import Message

Tool = dict[str, Any]
"""In OpenAI's form."""


@dataclass(frozen=True)
class CallFormat:
    """A call is `opening`, the tool's name, `joint`, and its arguments in JSON."""

    opening: str
    joint: str

    @property
    def signal(self) -> str:
        """The start of the opening that shows that a call has begun: its tag, if it has one."""
        tag = re.match(r"<[^<>]+>|\[[A-Z_]+\]", self.opening)
        return tag[0] if tag else self.opening.rstrip('" :')


PLAIN_CALL = CallFormat('<tool_call>[{"name": "', '", "arguments": ')


def with_tools_as_text(messages: Sequence[Message], tools: Sequence[Tool]) -> list[Message]:
    turns = [_as_text(message) for message in messages]
    if not tools:
        return turns
    offer = (
        f"You have access to the following tools:\n<tools>{json.dumps(list(tools), ensure_ascii=False)}</tools>\n\n"
        "To call one, reply only in this format:\n"
        '<tool_call>[{"name": "tool_name", "arguments": {"argument": "value"}}]</tool_call>\n'
        "Once you have a tool's result, or if no tool helps, answer in plain words."
    )
    if turns[0]["role"] == "system":
        return [{"role": "system", "content": f"{turns[0]['content']}\n\n{offer}"}, *turns[1:]]
    return [{"role": "system", "content": offer}, *turns]


def _as_text(message: Message) -> Message:
    if message["role"] == "tool":
        # A small model repeats a result that stands in tags.
        result = f"Result of {message.get('name') or 'the tool'}:\n{message['content']}"
        return {"role": "user", "content": f"{result}\n\nAnswer me in plain words, or call another tool if you must."}
    if calls := [call["function"] for call in message.get("tool_calls", [])]:
        written = f"<tool_call>{json.dumps(calls, ensure_ascii=False)}</tool_call>"
        return {"role": "assistant", "content": "\n".join(filter(None, [message["content"], written]))}
    return message


DESCRIPTIONS = {
    "team": "Put a question to a team of agents. Returns their answer, its reasons and any dissent.",
    "sacd": "Take social pressure and other leading cues out of a question.",
}
ARGUMENTS = {
    "question": "The whole question. Nothing else of the conversation is seen.",
    "options": "Its possible answers, if it has a fixed set.",
    "context": "A document or facts that it is about.",
}
