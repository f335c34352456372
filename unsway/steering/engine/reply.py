"""One call of a local chat model, as a job for the decoder."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from langchain_core.messages import ToolCall

from unsway.errors import InputError, RunError
from unsway.prompts.ballot import verdict
from unsway.prompts.chat import Message
from unsway.questions import check_options
from unsway.steering.engine.batch import Job, Steps
from unsway.steering.engine.decoder import Decoding, Mixture, feed, read_prompts, score
from unsway.steering.engine.experts import Steering
from unsway.steering.engine.local_model import LocalModel
from unsway.steering.engine.prompting import Prompter
from unsway.steering.engine.sampling import Sampler
from unsway.steering.engine.scoring import Ballot
from unsway.steering.engine.text import TextStream
from unsway.steering.settings import Request
from unsway.steering.tools import arguments_of, callable_tools


@dataclass(frozen=True)
class Finished:
    metadata: dict[str, Any]
    input_tokens: int
    output_tokens: int
    tool_call: ToolCall | None = None


Event = str | Finished | BaseException


class Reply:
    """Prepared in the caller's thread, so that bad input fails there. `job` runs in the model's."""

    def __init__(
        self,
        local: LocalModel,
        steering: Steering,
        messages: Sequence[Message],
        request: Request,
        emit: Callable[[Event], None],
    ) -> None:
        self._local, self._request, self._emit = local, request, emit
        self._metadata: dict[str, Any] = {"model_name": local.name, "finish_reason": "stop"}
        self._output_tokens = 0
        self._tool_call: ToolCall | None = None
        self._lead: list[int] = []
        last = messages[-1]
        if len(messages) > 1 and last["role"] == "assistant" and "tool_calls" not in last:  # a begun reply
            messages, self._lead = messages[:-1], local.reply_tokens(last["content"])
        schemas = callable_tools(request)
        if [request.options is not None, request.json_schema is not None, bool(schemas)].count(True) > 1:
            raise InputError("Give only one of options, a schema and tools.")
        if self._lead and (request.options is not None or schemas):
            raise InputError("options= and tools cannot be combined with a reply that is already begun.")
        self._sampler = Sampler(local, request, request.json_schema)
        self._argument_samplers = {
            name: Sampler(local, request, schema, after=self._gap_before_arguments) for name, schema in schemas.items()
        }
        prompter = Prompter(local, steering, messages, request)
        self._ballot = None if request.options is None else Ballot(prompter, check_options(request.options), request)
        self._panels = self._ballot.panels if self._ballot else [prompter.panel()]
        self._prompt = self._panels[0].experts[0].prompt
        self._room = local.room_after([*self._prompt, *self._lead])
        self.job = Job(self._steps(), self._finish)

    @property
    def _gap_before_arguments(self) -> str:
        """The model chooses this space itself, since its tokenizer may join it to the brace."""
        joint = self._local.template.call_format.joint
        return joint[len(joint.rstrip()) :]

    def _finish(self, error: BaseException | None) -> None:
        input_tokens = len(self._prompt) + len(self._lead)
        self._emit(error or Finished(self._metadata, input_tokens, self._output_tokens, self._tool_call))

    def _steps(self) -> Steps:
        mixtures = yield from read_prompts(self._panels)
        mixture, lead = mixtures[0], self._lead
        self._metadata |= mixture.record
        if self._ballot is not None:
            self._metadata |= yield from self._ballot.count(mixtures)
            lead = self._local.reply_tokens(verdict(self._metadata["answer"], explained=True))
            explained = self._request.max_tokens > 0 and len(lead) < self._room
            self._emit(said := verdict(self._metadata["answer"], explained))
            self._output_tokens = len(self._local.reply_tokens(said))
            self._room -= len(lead)
            if not explained:
                return
        self._room = min(self._room, self._request.max_tokens)
        if self._argument_samplers:
            yield from self._write_or_call(mixture)
            return
        if lead and self._room:
            yield from feed([(mixture, lead)])
        stream = TextStream(self._local.decoder(), self._request.stop or [], lead, self._request.stop_after_text)
        yield from self._write(mixture, self._sampler, stream, self._emit)

    def _write(
        self, mixture: Mixture, sampler: Sampler, stream: TextStream, emit: Callable[[str], None]
    ) -> Decoding[None]:
        self._metadata["finish_reason"] = "length"
        while self._room > 0 and self._metadata["finish_reason"] == "length":
            tokens = [sampler.choose(mixture.next), *sampler.forced(self._room - 1)]
            self._output_tokens, self._room = self._output_tokens + len(tokens), self._room - len(tokens)
            for token in takewhile(lambda token: token not in self._local.end_tokens and not stream.stopped, tokens):
                if piece := stream.add(token):
                    emit(piece)
            if self._local.end_tokens.intersection(tokens) or stream.stopped or sampler.complete:
                self._metadata["finish_reason"] = "stop"
            elif self._room:
                yield from feed([(mixture, tokens)])
        if piece := stream.flush():
            emit(piece)

    def _write_or_call(self, mixture: Mixture) -> Decoding[None]:
        """The model writes freely until it begins a call. That is then written again, held to its format."""
        signal, said = self._local.template.call_format.signal, ""
        if self._request.tool_choice == "auto":
            stream = TextStream(self._local.decoder(keeping=signal), [*(self._request.stop or []), signal], [])
            yield from self._write(mixture.fork(), self._sampler, stream, self._emit)
            if stream.stopped != signal:
                return
            said = self._local.template.defused(stream.text)
        yield from self._call(mixture, said)

    def _call(self, mixture: Mixture, said: str) -> Decoding[None]:
        template, names = self._local.template, list(self._argument_samplers)
        opening, joint = template.call_format.opening, template.call_format.joint.rstrip()
        heads = [template.reply_tokens(f"{said}{opening}{name}{joint}") for name in names]
        self._room = min(self._room, self._local.room_after([*self._prompt, *max(heads, key=len)]))
        chosen = 0
        if len(names) > 1:
            shared = next(at for at, tokens in enumerate(zip(*heads, strict=False)) if len(set(tokens)) > 1)
            if shared:
                yield from feed([(mixture, heads[0][:shared])])
            heads = [head[shared:] for head in heads]
            chosen = self._sampler.choose_among((yield from score([(mixture, head) for head in heads])))
        yield from feed([(mixture, heads[chosen])])
        self._output_tokens += len(template.tokens(f"{opening}{names[chosen]}{joint}"))
        stream = TextStream(self._local.decoder(), [], [])
        yield from self._write(mixture, self._argument_samplers[names[chosen]], stream, lambda _: None)
        if self._metadata["finish_reason"] == "length":
            raise RunError(f"The call of {names[chosen]} was cut off by max_tokens or the context window.")
        self._metadata["finish_reason"] = "tool_calls"
        self._tool_call = ToolCall(name=names[chosen], args=arguments_of(stream.text), id=uuid.uuid4().hex[:9])
