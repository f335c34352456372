"""One call of a local chat model, as a job for the decoder."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from unsway.errors import InputError, RunError
from unsway.prompts.ballot import verdict
from unsway.prompts.chat import Message
from unsway.questions import check_options
from unsway.steering.engine.decoder import Feeds, Job, Mixture, Steering, Steps
from unsway.steering.engine.local_model import LocalModel
from unsway.steering.engine.sampling import Sampler
from unsway.steering.engine.scoring import Ballot
from unsway.steering.engine.text import TextStream
from unsway.steering.settings import Request


@dataclass(frozen=True)
class Finished:
    metadata: dict[str, Any]
    input_tokens: int
    output_tokens: int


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
        self._sampler = Sampler(local, request)
        self._metadata: dict[str, Any] = {"model_name": local.name}
        self._output_tokens = 0
        self._lead: list[int] = []
        self._ballot = None
        if len(messages) > 1 and messages[-1]["role"] == "assistant":  # the start of the reply, to be continued
            messages, self._lead = messages[:-1], local.reply_tokens(messages[-1]["content"])
        messages = [*messages[:-1], messages[-1] | {"content": messages[-1]["content"] + request.closing}]
        if request.options is None:
            prompts = [(local.prompt_tokens(messages), steering)]
        elif self._lead or request.json_schema:
            raise InputError("options= cannot be combined with a schema or with a reply that is already begun.")
        else:
            self._ballot = Ballot(local, messages, check_options(request.options), request)
            prompts = [(prompt, steering) for prompt in self._ballot.prompts]
            prompts += [(prompt, Steering()) for prompt in self._ballot.prior_prompts]
        self._prompt = prompts[0][0]
        local.room_after([*self._prompt, *self._lead])
        gated_apart = request.lean_of is not None and steering.profile is not None
        if gated_apart:
            closing = self._ballot.closing if self._ballot else ""
            gauge = local.prompt_tokens([{"role": "user", "content": f"{request.lean_of}{closing}"}])
            local.room_after(gauge)
            prompts.append((gauge, Steering()))
        self.job = Job(prompts, self._steps, self._finish, gated_by_last=gated_apart)

    def _finish(self, error: BaseException | None) -> None:
        self._emit(error or Finished(self._metadata, len(self._prompt) + len(self._lead), self._output_tokens))

    def _steps(self, mixtures: list[Mixture]) -> Steps:
        mixture, lead = mixtures[0], self._lead
        if not torch.isfinite(mixture.first.max()):
            raise RunError(f"{self._local.name} produced NaN. Try dtype='bfloat16' or 'float32', or a smaller alpha.")
        self._metadata |= mixture.record | {"finish_reason": "stop"}
        room = self._local.architecture.context_window - len(self._prompt)
        if self._ballot is not None and (options := self._request.options):
            probabilities = yield from self._ballot.count(mixtures)
            answer = options[int(probabilities.argmax())]
            self._metadata |= {
                "answer": answer,
                "probabilities": dict(zip(options, probabilities.tolist(), strict=True)),
            }
            lead = self._local.reply_tokens(verdict(answer, explained=True))
            explained = self._request.max_tokens > 0 and len(lead) < room
            self._emit(verdict(answer, explained))
            self._output_tokens = len(self._local.reply_tokens(verdict(answer, explained)))
            if not explained:
                return
        self._metadata["finish_reason"] = yield from self._write(mixture, lead, room - len(lead))

    def _write(self, mixture: Mixture, lead: list[int], room: int) -> Generator[Feeds, list[torch.Tensor], str]:
        decode = partial(self._local.tokenizer.decode, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        stream = TextStream(decode, self._request.stop or [], lead)
        feed, reason = lead, "length"
        for _ in range(min(self._request.max_tokens, room)):
            log_probabilities = (yield [(mixture, feed)])[0][-1] if feed else mixture.first
            token = self._sampler.choose(log_probabilities)
            self._output_tokens += 1
            ended = token in self._local.end_tokens
            if not ended and (piece := stream.add(token)):
                self._emit(piece)
            if ended or stream.stopped or self._sampler.complete:
                reason = "stop"
                break
            feed = [token]
        if piece := stream.flush():
            self._emit(piece)
        return reason
