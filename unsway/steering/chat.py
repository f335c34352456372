"""`ChatMoLaCE`: the steered local model as a LangChain chat model. torch is imported on first use."""

import asyncio
import json
import os
import queue
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from pydantic import ConfigDict, Field, PrivateAttr, ValidationError, model_validator

from unsway.errors import InputError, pick, warn_unused
from unsway.runtime.extras import require_extra
from unsway.runtime.replies import tokens_used
from unsway.steering.directions.gate import GATES, MIN_WEIGHT, OMISSION, Gate
from unsway.steering.directions.profile import Profile
from unsway.steering.settings import Request, Sampling
from unsway.steering.structured import structured
from unsway.steering.tools import plain_message, tool_settings
from unsway.types import DtypeName, GateName

if TYPE_CHECKING:
    from unsway.steering.engine.batch import Job
    from unsway.steering.engine.experts import Steering
    from unsway.steering.engine.local_model import LocalModel
    from unsway.steering.engine.reply import Event


class ChatMoLaCE(BaseChatModel, Sampling):
    """A transformers causal language model, steered against the pressure in its prompt.

    Instances that name one model share its weights, and calls that overlap are decoded as one batch.
    `response_metadata` holds the gate's reading and the experts' weights. `invoke(prompt, options=[...])`
    scores the options and adds `answer` and `probabilities`.

    Args:
        model: A hub id, a folder, or a loaded model with its `tokenizer`. The fields below are the other settings.

    Example:
        >>> chat = ChatMoLaCE(model="HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> chat.invoke("Is ice cold?", options=["yes", "no"]).response_metadata["answer"]  # doctest: +SKIP
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid", allow_inf_nan=False)

    model: Any = Field(repr=False)
    """A hub id, a folder, or a loaded model."""
    tokenizer: Any = Field(default=None, repr=False)
    """Needed with a loaded model."""
    device: str | None = None
    dtype: DtypeName | None = None
    """int8 is for CPUs, where it is the quickest and smallest."""
    steering_profile: Path | Profile | None = Field(default=None, repr=False)
    """For gates other than omission. By default this model's own, which is made on first use if there is none."""
    layer: int | None = None
    """Steer this block instead of the calibrated one."""
    gate: GateName | Gate = "omission"
    """The default is probe where a profile or a layer is given."""
    alpha: float | None = None
    """One fixed strength in place of the gate. 0 is the plain model."""
    min_weight: float = Field(default=MIN_WEIGHT, ge=0, le=1)
    """Experts with less weight are not run."""

    _local: Any = PrivateAttr(default=None)
    _loaded_profile: tuple[Path, Profile] | None = PrivateAttr(default=None)

    if not TYPE_CHECKING:  # so that editors still offer the fields

        def __init__(self, **settings: Any) -> None:
            require_extra("local")  # in a validator, pydantic would wrap the advice in an error of its own
            super().__init__(**settings)

    @model_validator(mode="before")
    @classmethod
    def _without_client_settings(cls, given: Any) -> Any:
        """LangChain's standard settings for a client, which mean nothing here. Any other unknown one is refused."""
        if not isinstance(given, dict):
            return given
        if "gate" not in given and (given.get("steering_profile") is not None or given.get("layer") is not None):
            given = given | {"gate": "probe"}
        pick("gate", given.get("gate", OMISSION), {OMISSION: GATES["probe"], **GATES})
        ignored = ("api_key", "max_retries", "streaming", "timeout")
        return {key: value for key, value in given.items() if key not in ignored}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not isinstance(self.model, str | os.PathLike) and (self.device or self.dtype):
            warn_unused("device and dtype are not used, because the model is loaded already.")
        if self.gate == OMISSION and self._has_direction:
            raise InputError("The omission gate takes no profile and no layer. Choose another gate, such as probe.")
        if isinstance(self.model, str) and not self.model.strip():
            raise InputError("model is empty: give a hub id or a folder.")
        return self

    @property
    def _has_direction(self) -> bool:
        return self.steering_profile is not None or self.layer is not None

    @property
    def steers_by_omission(self) -> bool:
        return self.gate == OMISSION and self.alpha is None and not self._has_direction

    @property
    def _llm_type(self) -> str:
        return "molace"

    @property
    def model_name(self) -> str:
        if isinstance(self.model, str | os.PathLike):
            return os.fspath(self.model)
        return self._model().name

    @property
    def _identifying_params(self) -> dict[str, Any]:
        named = isinstance(self.model, str | os.PathLike) and not os.path.isdir(self.model)
        profile = self._own_profile()
        return {name: getattr(self, name) for name in (*Sampling.model_fields, "alpha", "layer", "min_weight")} | {
            "model_name": self.model_name,
            "weights": None if named else self._model().digest,
            "dtype": self.dtype,
            "gate": self.gate if isinstance(self.gate, str) else repr(self.gate),
            "steering_profile": profile and profile.digest(),
        }

    def get_token_ids(self, text: str) -> list[int]:
        return self._model().tokens(text)

    @property
    def context_window(self) -> int:
        return self._model().architecture.context_window

    def with_structured_output(
        self, schema: dict[str, Any] | type, *, include_raw: bool = False, **kwargs: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """Decoding is held to the schema, whichever `method` is named."""
        return structured(self, schema, include_raw, **kwargs)

    def bind_tools(
        self,
        tools: Sequence[Any],
        *,
        tool_choice: str | dict[str, Any] | bool | None = None,
        strict: bool | None = None,
        parallel_tool_calls: bool | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """A reply makes at most one call, whose arguments always fit the tool's schema."""
        if parallel_tool_calls:
            warn_unused("parallel_tool_calls is not used: a local model makes one call in each reply.")
        return self.bind(**tool_settings(tools, tool_choice), **kwargs)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, stop, **kwargs))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages, stop, **kwargs))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        cancelled = threading.Event()
        try:
            self._submit(messages, stop, kwargs, events.put, cancelled)
            while isinstance(event := events.get(), str):
                yield _chunk(event)
            yield _chunk(event)
        finally:
            cancelled.set()

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        events: asyncio.Queue[Event] = asyncio.Queue()
        loop, cancelled = asyncio.get_running_loop(), threading.Event()

        def emit(event: "Event") -> None:
            with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
                loop.call_soon_threadsafe(events.put_nowait, event)

        try:
            await asyncio.to_thread(self._submit, messages, stop, kwargs, emit, cancelled)
            while isinstance(event := await events.get(), str):
                yield _chunk(event)
            yield _chunk(event)
        finally:
            cancelled.set()

    def _submit(
        self,
        messages: Sequence[BaseMessage],
        stop: list[str] | None,
        overrides: dict[str, Any],
        emit: Callable[["Event"], None],
        cancelled: threading.Event,
    ) -> None:
        from unsway.steering.engine.reply import Reply

        own = {name: getattr(self, name) for name in Sampling.model_fields}
        try:
            request = Request.model_validate(own | overrides | ({} if stop is None else {"stop": stop}))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"Bad setting {fault['loc'][0]!r}: {fault['msg']}.") from error
        if not messages:
            raise InputError("There are no messages to answer.")
        job: Job = Reply(
            self._model(), self._steering(), [plain_message(message) for message in messages], request, emit
        ).job
        job.cancelled = cancelled
        self._model().scheduler.submit(job)

    def _model(self) -> "LocalModel":
        from unsway.steering.engine.local_model import shared_model

        self._local = shared_model(self.model, self.tokenizer, self.device, self.dtype)  # keeps it loaded
        return cast("LocalModel", self._local)

    def _own_profile(self) -> Profile | None:
        if not isinstance(self.steering_profile, Path):
            return self.steering_profile
        if self._loaded_profile is None or self._loaded_profile[0] != self.steering_profile:
            self._loaded_profile = self.steering_profile, Profile.load(self.steering_profile)
        return self._loaded_profile[1]

    def _steering(self) -> "Steering":
        from unsway.steering.directions.library import find_profile, require_fit
        from unsway.steering.engine.experts import Steering

        if self.alpha == 0:
            return Steering()
        if self.steers_by_omission:
            return Steering(min_weight=self.min_weight, by_omission=True)
        profile = self._own_profile() or find_profile(self._model(), self.layer)
        require_fit(profile, self._model())
        if self.layer not in (None, profile.layer):
            raise InputError(f"The profile is for layer {profile.layer}, not {self.layer}. Give only one of them.")
        gate = GATES["probe"] if self.gate == OMISSION else pick("gate", self.gate, GATES)
        return Steering(profile, gate, self.alpha, self.min_weight)


def _chunk(event: "Event") -> ChatGenerationChunk:
    if isinstance(event, BaseException):
        raise event
    if isinstance(event, str):
        return ChatGenerationChunk(message=AIMessageChunk(content=event))
    message = AIMessageChunk(
        content="",
        response_metadata=event.metadata,
        tool_call_chunks=[
            tool_call_chunk(
                name=call["name"], args=json.dumps(call["args"], ensure_ascii=False), id=call["id"], index=0
            )
            for call in filter(None, [event.tool_call])
        ],
        usage_metadata=tokens_used(event.input_tokens, event.output_tokens),
        chunk_position="last",
    )
    return ChatGenerationChunk(message=message)
