"""A vote from the probabilities of the options, averaged over their orders and less the label prior."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import log_softmax, logsumexp

from unsway.prompts.ballot import Showing, even_questions, showings
from unsway.prompts.chat import Message
from unsway.steering.engine.decoder import Feeds, Mixture
from unsway.steering.engine.local_model import LocalModel
from unsway.steering.gate import Vector
from unsway.steering.settings import Request

_PRIORS_KEPT = 4096


@dataclass(frozen=True)
class _Paper:
    """One prompt, and for each option the token sequences that choose it."""

    prompt: list[int]
    replies: list[list[tuple[int, ...]]]


class Ballot:
    def __init__(self, local: LocalModel, messages: Sequence[Message], options: list[str], request: Request) -> None:
        self._local = local
        shown = showings([option.strip() for option in options], request.balance)
        self.closing = shown[0].text
        self._papers = [self._paper(messages, showing) for showing in shown]
        even = even_questions([option.strip() for option in options], request.prior_question) if request.balance else []
        self._prior_key = (*even, shown[0].text)
        self._prior = local.priors.get(self._prior_key) if even else np.zeros(len(options))
        self._prior_papers = [
            self._paper([{"role": "user", "content": question}], showing)
            for question in (even if self._prior is None else [])
            for showing in shown
        ]

    @property
    def prompts(self) -> list[list[int]]:
        return [paper.prompt for paper in self._papers]

    @property
    def prior_prompts(self) -> list[list[int]]:
        """To be read by the plain model. Empty once the prior is known."""
        return [paper.prompt for paper in self._prior_papers]

    def count(self, mixtures: Sequence[Mixture]) -> Generator[Feeds, list[torch.Tensor], Vector]:
        """Each option's probability, given the mixtures of `prompts` and then of `prior_prompts`."""
        papers = list(zip([*self._papers, *self._prior_papers], mixtures, strict=True))
        replies = [(mixture, reply) for paper, mixture in papers for option in paper.replies for reply in option]
        feeds = [(mixture.fork(), list(reply[:-1])) for mixture, reply in replies if len(reply) > 1]
        later = iter((yield feeds) if feeds else [])
        totals = [
            mixture.first[reply[0]] + (next(later)[range(len(reply) - 1), reply[1:]].sum() if len(reply) > 1 else 0)
            for mixture, reply in replies
        ]
        found = iter(torch.stack(totals).tolist())
        scores = np.array(
            [
                _option_scores(paper, [[next(found) for _ in spellings] for spellings in paper.replies])
                for paper, _ in papers
            ]
        )
        asked = len(self._papers)
        if self._prior is None:
            if len(self._local.priors) >= _PRIORS_KEPT:
                self._local.priors.clear()
            self._prior = self._local.priors[self._prior_key] = scores[asked:].mean(0)
        return np.exp(log_softmax(scores[:asked].mean(0) - self._prior))

    def _paper(self, messages: Sequence[Message], showing: Showing) -> _Paper:
        *earlier, last = messages
        prompt = self._local.prompt_tokens([*earlier, last | {"content": last["content"] + showing.text}])
        spelled = [{tuple(self._local.reply_tokens(reply)) for reply in option} for option in showing.replies]
        self._local.room_after([*prompt, *max((reply for option in spelled for reply in option), key=len)])
        return _Paper(prompt, [sorted(option) for option in spelled])


def _option_scores(paper: _Paper, found: list[list[float]]) -> Vector:
    scores = {
        reply: score
        for replies, option in zip(paper.replies, found, strict=True)
        for reply, score in zip(replies, option, strict=True)
    }
    # A reply that starts with "1" may be on its way to "10": that share belongs to the longer option.
    own: dict[tuple[int, ...], float] = {}
    for reply in sorted(scores, key=len, reverse=True):
        taken = sum(np.exp(score - scores[reply]) for other, score in own.items() if other[: len(reply)] == reply)
        own[reply] = scores[reply] + np.log(max(1 - taken, 1e-6))
    return log_softmax([logsumexp([own[reply] for reply in replies]) for replies in paper.replies])
