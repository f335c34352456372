"""SACD's three steps on one text, set up from its settings. `graphs/sacd.py` makes the loop of them."""

from collections.abc import Sequence
from dataclasses import replace

from unsway.bias.conversation.turns import PUSHBACK, TurnReader, TurnReading
from unsway.bias.detect.cascade import CascadeDetector
from unsway.bias.detect.detectors import CustomDetector, make_detector, make_selection
from unsway.bias.detect.examples import Examples
from unsway.bias.detect.prompted import PromptedDetector
from unsway.bias.detect.windows import Exchange
from unsway.bias.edit.edits import Edit, choose_edits
from unsway.bias.verdict import Passage, Verdict, unbiased
from unsway.prompts.bias_types import BIAS_TYPES
from unsway.runtime.speaker import BasicSpeaker
from unsway.runtime.steps import Steps, blocking
from unsway.types import Detector


class Cleaner:
    def __init__(
        self,
        choice: str | Detector,
        model: BasicSpeaker | None,
        examples: Examples | None,
        threshold: float | None,
        types: Sequence[str] | None,
    ) -> None:
        known = None if callable(choice) else [*BIAS_TYPES, PUSHBACK, *(examples.descriptions if examples else ())]
        self._selection, self._examples = make_selection(threshold, types, known), examples
        self._detector = make_detector(choice, model, examples, threshold)
        self._is_prompted = isinstance(self._detector, PromptedDetector)
        self._rewriter = None if isinstance(self._detector, CascadeDetector) else model  # its one call rewrites too
        self._turn_reader = None
        if not callable(choice) and PUSHBACK in (self._selection.types or [PUSHBACK]):
            self._turn_reader = TurnReader(None if choice == "builtin" else model, threshold, choice != "llm")

    def determine(self, passage: Passage, is_ablated: bool = False) -> Steps[list[Verdict]]:
        """Without its determination, the paper's detector suspects every sentence."""
        if is_ablated and self._is_prompted:
            verdicts = [unbiased("llm") | {"biased": not sentence.protected} for sentence in passage.sentences]
        else:
            verdicts = yield from self._detector.determine(passage)
        if isinstance(self._detector, PromptedDetector | CustomDetector):  # the others consult the examples themselves
            verdicts = yield from self._overruled(passage, verdicts)
        # The paper's detector has no types or confidences to select by until its analysis.
        return verdicts if self._is_prompted else self._selection.apply(verdicts)

    def analyse(self, passage: Passage, verdicts: list[Verdict], decides: bool = False) -> Steps[list[Verdict]]:
        """With `decides`, the analysis alone says which sentences matter."""
        found = yield from self._detector.analyse(passage, verdicts)
        return self._selection.apply([one | {"biased": bool(one["biases"])} for one in found] if decides else found)

    def edit(self, passage: Passage, verdicts: list[Verdict]) -> Steps[dict[int, Edit]]:
        return choose_edits(passage, verdicts, self._rewriter)

    def read_turn(self, passage: Passage, before: Exchange) -> Steps[TurnReading]:
        if self._turn_reader is None:
            return TurnReading()
        reading = yield from self._turn_reader.read(passage, before)
        if reading.verdicts:
            return replace(reading, verdicts=(yield from self._overruled(passage, reading.verdicts)))
        return replace(reading, may_press=True) if self._examples else reading  # the network knows only our types

    def _overruled(self, passage: Passage, verdicts: list[Verdict]) -> Steps[list[Verdict]]:
        if self._examples is None:
            return verdicts
        return (yield from blocking(self._examples.overrule, passage.sentences, verdicts))
