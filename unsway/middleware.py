"""Conversations for a `create_agent` agent, and for an app that calls its model itself."""

import warnings
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, Literal, NotRequired, Unpack, cast
from uuid import uuid4

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, MessageLikeRepresentation, convert_to_messages
from langgraph.config import get_config
from langgraph.types import Command

from unsway.agents.models import name_of, resolve_model
from unsway.bias.conversation.blocks import text_of, texts_of, with_texts
from unsway.bias.conversation.thinking import RefusedThinking, without_signed
from unsway.errors import InputError, first_line
from unsway.graphs.conversation.graph import conversation_graph
from unsway.graphs.conversation.messages import MessageCleaner
from unsway.graphs.conversation.second_opinion import Replier, SecondOpinions, briefly, direct_call
from unsway.graphs.sacd import SacdLoop, ask_approval
from unsway.graphs.settings import SacdOptions
from unsway.graphs.state import Records
from unsway.prompts.second_opinion import NOTE
from unsway.runtime import steps
from unsway.types import DebiasedMessage

Mode = Literal["clean", "monitor"]
Response = ModelResponse[Any] | ExtendedModelResponse[Any]
_Send = Callable[[ModelRequest[Any]], Any]
_TOOL_SETTINGS = ("parallel_tool_calls", "strict")


class DebiasState(AgentState[Any]):
    debiased_messages: NotRequired[dict[str, DebiasedMessage]]
    """By message id."""


class DebiasMiddleware(AgentMiddleware[DebiasState, Any]):
    """Takes the pressure out of questions, and adds the model's own second opinion when the user objects.

    Each message is read once. One that cannot be read is passed on, with a warning.

    Args:
        model: A chat model for the cascade. Without one, the built-in detector works alone.
        keep_history: With False, cleaned questions also replace the stored ones.
        mode: With "monitor" nothing is changed or asked, and `debiased_messages` says what was found.
        tool_results: Also remove pressure that a tool's result aims at the model.
        note: The wording that is added to an objection, with `{answer}` for the second opinion.
        settings: Any other argument of `create_sacd`, such as `threshold` or `types`.

    Example:
        >>> from langchain.agents import create_agent
        >>> from unsway import ScriptedChatModel
        >>> agent = create_agent(ScriptedChatModel(replies="Paris."), middleware=[DebiasMiddleware()])
    """

    state_schema = DebiasState

    def __init__(
        self,
        model: str | BaseChatModel | None = None,
        *,
        keep_history: bool = True,
        mode: Mode = "clean",
        tool_results: bool = False,
        note: str = NOTE,
        **settings: Unpack[SacdOptions],
    ) -> None:
        if mode not in ("clean", "monitor"):
            raise InputError(f"Unknown mode {mode!r}. Choose from: clean, monitor.")
        self._asks_person = settings.pop("approve", False)
        if mode == "monitor" and self._asks_person:
            raise InputError("A monitor changes nothing, so there is nothing to approve.")
        self._monitors, self._keeps_history, self._thinking = mode == "monitor", keep_history, RefusedThinking()
        cleaner = MessageCleaner(SacdLoop({**settings, "model": model}), tool_results=tool_results)
        self._graph = conversation_graph(cleaner, SecondOpinions(note), monitors=self._monitors)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Response:
        return steps.run(self._reply(request, handler))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> Response:
        return await steps.arun(self._reply(request, handler))

    def _reply(self, request: ModelRequest[Any], send: _Send) -> steps.Steps[Response]:
        """This runs after every `before_model`, so it sees only what other middleware has left of a message."""
        state: Any = request.state
        stored: Records = state.get("debiased_messages", {})
        system = [request.system_message] if request.system_message else []
        given: dict[str, Any] = {"messages": _named([*system, *request.messages]), "records": stored}
        if self._asks_person:
            found = (yield from _prepared(self._graph, given))["records"]
            given["records"] = {key: new if new == stored.get(key) else _reviewed(new) for key, new in found.items()}
        if not self._monitors:
            given["replier"] = Replier(partial(_second_call, request, send), _scope_of(request))
        read = yield from _prepared(self._graph, given)
        if self._monitors:
            response = yield _calling(send, request)
        else:
            response = yield from self._send(request, _edited(request.messages, read["sent"][len(system) :]), send)
        update = self._update(state["messages"], stored, read["records"])
        return ExtendedModelResponse(response, Command(update=update)) if update else response

    def _send(self, request: ModelRequest[Any], messages: list[Any], send: _Send) -> steps.Steps[ModelResponse[Any]]:
        def without(changes: Callable[[Any], dict[str, Any]]) -> list[Any]:
            return [one.model_copy(update=new) if (new := changes(vars(one))) else one for one in messages]

        response: ModelResponse[Any]
        try:
            response = yield _calling(send, request.override(messages=without(self._thinking.without_refused)))
        except Exception as error:
            if not ("signature" in str(error) or "thinking" in str(error)) or without(without_signed) == messages:
                raise
            response = yield _calling(send, request.override(messages=without(without_signed)))
            self._thinking.refuse(list(map(vars, messages)))
        return cast(ModelResponse[Any], response)

    def _update(self, history: Sequence[BaseMessage], stored: Records, found: Records) -> dict[str, Any]:
        """A record goes with its message, and so do the words that it quotes."""
        known = stored | found
        records = {key: known[key] for message in history if (key := str(message.id)) in known}
        update: dict[str, Any] = {} if records == stored else {"debiased_messages": records}
        cleaned = [
            message.model_copy(update={"content": record["debiased"]})
            for message in history
            if (record := found.get(str(message.id)))
            and "turn" not in record
            and message.content == record["original"] != record["debiased"]
        ]
        return update if self._keeps_history or self._monitors or not cleaned else update | {"messages": cleaned}


def debias_messages(
    messages: Sequence[MessageLikeRepresentation],
    model: str | BaseChatModel | None = None,
    *,
    tool_results: bool = False,
    note: str = NOTE,
    **settings: Unpack[SacdOptions],
) -> list[BaseMessage]:
    """What the middleware would send for a conversation.

    Args:
        messages: In any form that a chat model takes. They are not changed.
        model: The model that will reply, for a second opinion. Without one, an objection passes as it is.
        tool_results: Also remove pressure that a tool's result aims at the model.
        note: The wording that is added to an objection, with `{answer}` for the second opinion.
        settings: Any other argument of `create_sacd`. With `detector="cascade"`, `model` is its model too.

    Returns:
        As many LangChain messages, in the same order.

    Example:
        >>> debias_messages([("user", "Is the contract void? My boss says so.")])[0].text
        'Is the contract void?'
    """
    if settings.get("approve"):
        raise InputError("debias_messages() cannot pause. For approve, use DebiasMiddleware.")
    try:
        given = convert_to_messages([messages] if isinstance(messages, str) else messages)
    except (ValueError, NotImplementedError, TypeError, KeyError) as error:
        raise InputError(f"messages must be a list of messages: {first_line(error)}") from error
    chat = None if model is None else resolve_model(model)
    if settings or tool_results:
        cleaning = SacdLoop({**settings, "model": chat if settings.get("detector") in ("cascade", "llm") else None})
        graph = conversation_graph(MessageCleaner(cleaning, tool_results=tool_results), _opinions(note))
    else:
        graph = _default_graph(note)
    replier = Replier("no model was given")
    if chat is not None:
        replier = Replier(partial(direct_call, chat), _name_of(chat))
    read = steps.run(_prepared(graph, {"messages": _named(given), "records": {}, "replier": replier}))
    return _edited(given, read["sent"])


_opinions = lru_cache(maxsize=8)(SecondOpinions)


@lru_cache(maxsize=8)
def _default_graph(note: str) -> Any:
    return conversation_graph(MessageCleaner(SacdLoop({})), _opinions(note))


def _prepared(graph: Any, given: dict[str, Any]) -> steps.Steps[dict[str, Any]]:
    read: dict[str, Any] = yield steps.invoking(graph, given)
    for warning in dict.fromkeys(read["warnings"]):
        with suppress(RuntimeWarning):  # where warnings are errors, the thread must still go on
            warnings.warn(f"unsway: {warning}", RuntimeWarning, stacklevel=2)
    return read


def _named(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Each with an id of its own."""
    named: dict[str, BaseMessage] = {}
    for message in messages:
        name = str(uuid4()) if message.id is None or message.id in named else message.id
        named[name] = message if name == message.id else message.model_copy(update={"id": name})
    return list(named.values())


def _edited(given: Sequence[BaseMessage], sent: Sequence[BaseMessage]) -> list[BaseMessage]:
    return [
        old if new.content == old.content else old.model_copy(update={"content": new.content})
        for old, new in zip(given, sent, strict=True)
    ]


def _calling(send: _Send, request: ModelRequest[Any]) -> steps.Call:
    return steps.Call(lambda: send(request), lambda: send(request))


def _second_call(request: ModelRequest[Any], send: _Send, messages: list[BaseMessage]) -> steps.Steps[AIMessage]:
    """Through the later middleware, which may choose the model, write its prompt or redact."""
    settings = {name: value for name, value in request.model_settings.items() if name not in _TOOL_SETTINGS}
    plain = request.override(
        messages=list(messages[bool(request.system_message) :]),  # type: ignore[arg-type]
        tools=[],
        tool_choice=None,
        response_format=None,
        model_settings=settings | briefly(request.model),
    )
    reply: AIMessage = (yield _calling(send, plain)).result[0]
    return reply


def _scope_of(request: ModelRequest[Any]) -> str:
    thread = None
    with suppress(RuntimeError):  # outside a graph
        thread = get_config().get("configurable", {}).get("thread_id")
    context = getattr(request.runtime, "context", None)
    return ascii((_name_of(request.model), thread, context))


def _name_of(model: BaseChatModel) -> str:
    """Two models that state no name may be different ones."""
    return name if (name := name_of(model)) != type(model).__name__ else f"{name} {id(model)}"


def _reviewed(record: DebiasedMessage) -> DebiasedMessage:
    """Pause for a person, who accepts a cleaned question, refuses it or writes their own."""
    original = record["original"]
    if original == record["debiased"]:
        return record
    reply = ask_approval(text_of(original), text_of(record["debiased"]), record["findings"])
    if reply is True:
        return record
    emptied = [""] * (len(texts_of(original)) - 1)
    return record | {"debiased": with_texts(original, [reply, *emptied]) if reply else original}
