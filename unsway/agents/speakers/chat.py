"""Any LangChain chat model as a speaker. It is told the format, and its reply is read."""

from collections.abc import Callable
from typing import Any

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.utils import count_tokens_approximately

from unsway.agents.models import name_of
from unsway.agents.speakers.protocol import AnswerFormat, Elicitation, Speaker, fits_window, told_format
from unsway.runtime.calls import config_with, is_retried_by_clients, with_retries
from unsway.runtime.connections import LoopBinding
from unsway.runtime.replies import WARNING, billed, has_broken_off, usage_of
from unsway.runtime.speaker import Request
from unsway.runtime.steps import Call, Steps
from unsway.types import Task

_ADDRESS_FIELDS = """base_url openai_api_base anthropic_api_url azure_endpoint deployment_name api_base endpoint
endpoint_url groq_api_base xai_api_base""".split()


class ChatSpeaker:
    follows_instructions = True
    can_be_steered = False
    may_run_tools = False

    @property
    def makes_one_call(self) -> bool:
        return self.model._llm_type != "unsway-team"

    def __init__(self, model: BaseChatModel, context_window: int | None = None) -> None:
        self._source, self._is_ollama = model, model._llm_type == "chat-ollama"
        own_window = getattr(model, "num_ctx", None)
        if self._is_ollama and context_window and not own_window:  # or the server cuts the prompt to its default
            model = model.model_copy(update={"num_ctx": context_window})
        self.model, self._context_window = model, context_window or own_window
        self._binding = LoopBinding()

    def say(self, request: Request) -> Steps[AIMessage]:
        messages, settings = self._call_arguments(request)
        config = config_with(request.metadata)

        def run() -> AIMessage:
            return self._checked(self.model.invoke(messages, config, **settings), messages)

        async def arun() -> AIMessage:
            model = await self._binding.bind(self.model)
            return self._checked(await model.ainvoke(messages, config, **settings), messages)

        return (yield from with_retries(Call(run, arun, to_model=True), name_of(self.model), self._was_retried))

    def elicitation(self, task: Task, answer_format: AnswerFormat, hears_others: bool) -> Elicitation:
        return told_format(task, answer_format)

    def fit_test(self, task: Task) -> Steps[Callable[[str], bool] | None]:
        yield from ()
        window = self._context_window or (self.model.profile or {}).get("max_input_tokens")
        return fits_window(window, getattr(self.model, "max_tokens", None))

    def with_steering(self, steered: bool) -> Speaker:
        return self

    def is_twin_of(self, other: Speaker) -> bool:
        if not isinstance(other, ChatSpeaker) or type(self._source) is not type(other._source):
            return False
        if self._source is other._source:
            return True
        identity = self._identity()
        return bool(identity) and identity == other._identity()

    def _identity(self) -> dict[str, Any]:
        """Its settings and, since two servers may use one model name, its address."""
        settings = dict(self._source._identifying_params)
        return settings and settings | {field: getattr(self._source, field, None) for field in _ADDRESS_FIELDS}

    def _call_arguments(self, request: Request) -> tuple[list[BaseMessage], dict[str, Any]]:
        return list(request.messages), {}

    def _was_retried(self, error: Exception) -> bool:
        return getattr(self.model, "max_retries", 0) != 0 and is_retried_by_clients(error)  # None: its default count

    def _checked(self, reply: AIMessage, messages: list[BaseMessage]) -> AIMessage:
        if has_broken_off(reply, self.model):
            raise billed(IncompleteStreamError("the reply broke off"), usage_of(reply))
        if self._is_ollama and (read := (reply.usage_metadata or {"input_tokens": 0})["input_tokens"]):
            sent = count_tokens_approximately(messages)
            if sent > 1000 and read < 0.6 * sent:
                reply.response_metadata[WARNING] = (
                    f"{name_of(self.model)} read {read:,} tokens of about {sent:,}, so Ollama may have cut the prompt. "
                    "Give the agent a larger context_window."
                )
        return reply
