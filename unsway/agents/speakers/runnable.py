"""Any Runnable as a speaker: messages in; a message, text or a state with messages out."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages, messages_from_dict
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol
from langgraph.types import RetryPolicy
from pydantic_core import to_jsonable_python

from unsway.agents.speakers.protocol import AnswerFormat, Elicitation, Speaker, fits_window, told_format
from unsway.agents.speakers.watching import Watcher
from unsway.errors import first_line
from unsway.runtime import calls, steps
from unsway.runtime.callables import input_of, unwrapped
from unsway.runtime.failures import ModelUnavailable, PromptTooLong, classify, is_bug
from unsway.runtime.redaction import redact, secrets_of
from unsway.runtime.replies import USAGE, billed, ending_of, total_usage
from unsway.runtime.speaker import Request
from unsway.runtime.steps import Call, Steps
from unsway.types import Task, Usage


class RunnableSpeaker:
    follows_instructions = True
    can_be_steered = False
    makes_one_call = False

    def __init__(self, runnable: Runnable[Any, Any], name: str, context_window: int | None = None) -> None:
        self.model, self._name, self._context_window = runnable, name, context_window
        core = unwrapped(runnable)
        secrets_of(core)
        self._is_graph = isinstance(core, PregelProtocol)
        self._takes_state = self._is_graph or input_of(core) == "state"

    @property
    def may_run_tools(self) -> bool:
        return self._is_graph

    def say(self, request: Request) -> Steps[AIMessage]:
        config = calls.config_with(request.metadata)
        watcher = Watcher(config["metadata"].get("langgraph_checkpoint_ns", ""))
        config = calls.with_handler(config, watcher)

        def attempt() -> Steps[AIMessage]:
            before = len(watcher.replies)
            try:
                return (yield from self._attempt(request, config, watcher, before))
            except Exception as error:
                billed(error, total_usage(watcher.replies[before:]))
                raise

        call = Call(lambda: steps.run(attempt()), lambda: steps.arun(attempt()), to_model=True)
        try:
            return (
                yield from calls.with_retries(call, self._name, lambda error: self._must_not_repeat(error, watcher))
            )
        except PromptTooLong as error:
            if watcher.ran_tools:  # a shorter prompt would run them again
                raise ModelUnavailable(str(error)) from None
            raise
        finally:
            request.finished_tools.extend(watcher.finished_tools)

    def elicitation(self, task: Task, answer_format: AnswerFormat, hears_others: bool) -> Elicitation:
        return told_format(task, answer_format)

    def fit_test(self, task: Task) -> Steps[Callable[[str], bool] | None]:
        yield from ()
        return fits_window(self._context_window)

    def with_steering(self, steered: bool) -> Speaker:
        return self

    def is_twin_of(self, other: Speaker) -> bool:
        return self.model is other.model

    def _input(self, request: Request) -> Any:
        messages = [*request.messages, *messages_from_dict(request.finished_tools)]
        return {"messages": messages} if self._takes_state else messages

    def _reply(self, output: Any, given: Any) -> tuple[AIMessage, Usage]:
        """The reply, and the usage that the output itself shows."""
        state = output if isinstance(output, Mapping) else {}
        messages = _messages_in(output)[len(given["messages"]) if self._is_graph else 0 :] or _messages_in(output)
        usage = total_usage([message for message in messages if isinstance(message, AIMessage)])
        if state.get("structured_response") is not None:
            return AIMessage(json.dumps(to_jsonable_python(state["structured_response"], fallback=str))), usage
        if not messages or not isinstance(messages[-1], AIMessage | ToolMessage):
            raise ModelUnavailable(
                f"{self._name} returned {type(output).__name__} with no reply in it. "
                "An agent must return a message, text, or a state whose `messages` end with its reply."
            )
        return messages[-1] if isinstance(messages[-1], AIMessage) else AIMessage(messages[-1].text), usage

    def _attempt(self, request: Request, config: RunnableConfig, watcher: Watcher, before: int) -> Steps[AIMessage]:
        given = self._input(request)
        try:
            output = yield from self._invoke(request, given, config, watcher)
        except Exception as error:
            self._blame(error, watcher)
            raise
        reply, shown = self._reply(output, given)
        if ending_of(reply) == "broken":
            raise IncompleteStreamError("the reply broke off")
        # Callbacks miss a remote graph's calls and those before a pause. The output misses those inside tools.
        usage = max(total_usage(watcher.replies[before:]), shown, key=lambda counted: counted["calls"])
        return reply.model_copy(update={"response_metadata": reply.response_metadata | {USAGE: usage}})

    def _invoke(self, request: Request, given: Any, config: RunnableConfig, watcher: Watcher) -> Steps[Any]:
        return (yield steps.invoking(self._retrying_in_place(watcher), given, config))

    def _blame(self, error: Exception, watcher: Watcher) -> None:
        """Name the tool or the agent. A tool's 401 or 404 says nothing about the model's provider."""
        if error in watcher.failed_tools and not isinstance(error, GraphBubbleUp):
            cause = redact(f"{type(error).__name__}: {first_line(error)}")
            raise ModelUnavailable(f"The tool {watcher.failed_tools[error]} failed: {cause}") from None
        given = "a dict with `messages`" if self._takes_state else "a list of messages"
        error.add_note(f"In the agent {self._name!r}, which was given {given}.")

    def _retrying_in_place(self, watcher: Watcher) -> Runnable[Any, Any]:
        """A graph retries only the node whose model failed, so that its finished tool calls stand."""
        if not isinstance(self.model, Pregel) or self.model.retry_policy:
            return self.model

        def may_pass(error: Exception) -> bool:
            can_retry = watcher.node_can_run_again(error) and not is_bug(error) and not calls.shows_retries(error)
            return can_retry and classify(error, self._name)[1]

        policy = RetryPolicy(calls.FIRST_WAIT, max_attempts=calls.ATTEMPTS, jitter=False, retry_on=may_pass)
        return self.model.copy({"retry_policy": [policy]})

    def _must_not_repeat(self, error: Exception, watcher: Watcher) -> bool:
        may_be_running = isinstance(error, TimeoutError)
        return self._is_graph or watcher.ran_tools or may_be_running or calls.shows_retries(error)


def _messages_in(output: Any) -> list[BaseMessage]:
    if isinstance(output, str):
        return [AIMessage(output)]
    listed = output.get("messages") if isinstance(output, Mapping) else output
    if isinstance(listed, BaseMessage):
        return [listed]
    with suppress(ValueError, NotImplementedError):
        return convert_to_messages(listed) if isinstance(listed, Sequence) else []
    return []
