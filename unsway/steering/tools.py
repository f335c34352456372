"""Tools and tool messages, between LangChain's forms and those that chat templates take."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, SystemMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from unsway.errors import InputError, RunError
from unsway.prompts.chat import Message
from unsway.steering.settings import Request
from unsway.steering.structured import closed


def tool_settings(tools: Sequence[Any], tool_choice: str | dict[str, Any] | bool | None) -> dict[str, Any]:
    """What `bind_tools` binds. The choice becomes auto, none, any or a tool's name."""
    described = [convert_to_openai_tool(tool) for tool in tools]
    if not all("function" in tool for tool in described):
        raise InputError("A local model can call functions, and none of a provider's built-in tools.")
    if isinstance(tool_choice, dict):
        tool_choice = tool_choice.get("function", tool_choice).get("name") or tool_choice.get("type")
    choice = "any" if tool_choice in (True, "required") else tool_choice or "auto"
    _require_choice(choice, [tool["function"]["name"] for tool in described])
    return {"tools": described, "tool_choice": choice}


def _require_choice(choice: object, names: list[str]) -> None:
    if choice not in ("auto", "none", *names) and not (choice == "any" and names):
        raise InputError(f"tool_choice is {choice!r}, and the tools are: {', '.join(names) or 'none'}.")


def callable_tools(request: Request) -> dict[str, dict[str, Any]]:
    """The schema of the arguments of each tool that the model may call."""
    schemas: dict[str, dict[str, Any]] = {}
    for function in (tool["function"] for tool in request.tools):
        schema = function.get("parameters") or {"properties": {}}
        if schemas.setdefault(function["name"], schema).get("properties") != schema.get("properties"):
            raise InputError(f"Two tools with different arguments have one name, {function['name']!r}.")
    _require_choice(choice := request.tool_choice, list(schemas))
    offered = {name: schema for name, schema in schemas.items() if choice in ("auto", "any", name)}
    return {name: closed({"type": "object"} | schema) for name, schema in offered.items()}


def arguments_of(text: str) -> dict[str, Any]:
    try:
        return cast(dict[str, Any], json.loads(text))
    except ValueError as error:
        raise RunError(f"The model ended a tool call before its arguments were complete: {text[:200]}") from error


def plain_message(message: BaseMessage) -> Message:
    if other := {block["type"] for block in message.content_blocks} & {"image", "audio", "video", "file"}:
        raise InputError(f"ChatMoLaCE reads text only, not {min(other)} content.")
    text = str(message.text)
    if isinstance(message, ToolMessage):
        return {"role": "tool", "content": text, "name": message.name, "tool_call_id": _short_id(message.tool_call_id)}
    if isinstance(message, AIMessage):
        calls = [
            {
                "type": "function",
                "id": _short_id(call["id"]),
                "function": {"name": call["name"], "arguments": call["args"]},
            }
            for call in message.tool_calls
        ]
        return {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
    role = (
        message.role if isinstance(message, ChatMessage) else "system" if isinstance(message, SystemMessage) else "user"
    )
    return {"role": role, "content": text}


def _short_id(call_id: str | None) -> str:
    """Mistral's templates refuse any id but nine letters and digits."""
    return hashlib.sha256(str(call_id).encode(errors="replace")).hexdigest()[:9]
