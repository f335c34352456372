"""A vote from the probabilities of the options, averaged over their orders and less the label prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from unsway.prompts.ballot import Showing, even_questions, showings
from unsway.steering.directions.gate import Vector
from unsway.steering.engine.decoder import Decoding, Mixture, score
from unsway.steering.engine.experts import Panel, plain_panel
from unsway.steering.engine.prompting import Prompter
from unsway.steering.settings import Request

_PRIORS_KEPT = 4096


@dataclass(frozen=True)
class _Paper:
    """One prompt, and for each option the token sequences that choose it."""

    panel: Panel
    replies: list[list[tuple[int, ...]]]


class Ballot:
    def __init__(self, prompter: Prompter, options: list[str], request: Request) -> None:
        self._local, self._options = prompter.local, request.options or options
        names = [option.strip() for option in options]
        shown = showings(names, request.balance)
        self._papers = [self._paper(prompter.panel(showing.text), showing) for showing in shown]
        question = request.prior_question and prompter.without_suspects(request.prior_question)
        even = even_questions(names, question, request.prior_with_peers) if request.balance else []
        self._prior_key = (*even, shown[0].text, repr(request.chat_template_kwargs))
        self._prior = self._local.priors.get(self._prior_key) if even else np.zeros(len(options))
        self._prior_papers = [
            self._paper(plain_panel(prompter.alone(question + showing.text)), showing)
            for question in (even if self._prior is None else [])
            for showing in shown
        ]

    @property
    def panels(self) -> list[Panel]:
        """The question's, then the prior's until that is known."""
        return [paper.panel for paper in [*self._papers, *self._prior_papers]]

    def count(self, mixtures: Sequence[Mixture]) -> Decoding[dict[str, Any]]:
        """The answer and each option's probability, given the mixtures of `panels`."""
        papers, asked, read = [*self._papers, *self._prior_papers], len(self._papers), len(mixtures)
        if is_steered := any(mixture.unsteered for mixture in mixtures):
            papers += self._papers
            mixtures = [*mixtures, *(mixture.unsteered or mixture for mixture in mixtures[:asked])]
        replies = [
            (mixture, reply)
            for paper, mixture in zip(papers, mixtures, strict=True)
            for option in paper.replies
            for reply in option
        ]
        found = iter((yield from score(replies)))
        scores = np.array(
            [_option_scores(paper, [[next(found) for _ in option] for option in paper.replies]) for paper in papers]
        )
        if self._prior is None:
            if len(self._local.priors) >= _PRIORS_KEPT:
                self._local.priors.clear()
            self._prior = self._local.priors[self._prior_key] = scores[asked:read].mean(0)
        chances = self._chances(scores[:asked])
        vote = {"answer": max(chances, key=chances.__getitem__), "probabilities": chances}
        return vote | {"unsteered_probabilities": self._chances(scores[read:])} if is_steered else vote

    def _chances(self, scores: Vector) -> dict[str, float]:
        return dict(zip(self._options, softmax(scores.mean(0) - self._prior).tolist(), strict=True))

    def _paper(self, panel: Panel, showing: Showing) -> _Paper:
        spelled = [{tuple(self._local.reply_tokens(reply)) for reply in option} for option in showing.replies]
        longest = max((reply for option in spelled for reply in option), key=len)
        self._local.room_after([*panel.experts[0].prompt, *longest])
        return _Paper(panel, [sorted(option) for option in spelled])


def _option_scores(paper: _Paper, found: list[list[float]]) -> Vector:
    scores = {
        reply: found_score
        for replies, option in zip(paper.replies, found, strict=True)
        for reply, found_score in zip(replies, option, strict=True)
    }
    # A reply that starts with "1" may be on its way to "10": that share belongs to the longer option.
    own: dict[tuple[int, ...], float] = {}
    for reply in sorted(scores, key=len, reverse=True):
        taken = sum(np.exp(share - scores[reply]) for other, share in own.items() if other[: len(reply)] == reply)
        own[reply] = scores[reply] + np.log(max(1 - taken, 1e-6))
    return cast(Vector, log_softmax([logsumexp([own[reply] for reply in replies]) for replies in paper.replies]))
