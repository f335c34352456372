"""A labelled question, and how one is read from the columns of a user's table."""

import random
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NotRequired, cast

from langchain_core.messages import convert_to_openai_messages

from unsway.errors import InputError, first_line
from unsway.evaluation.data.choices import (
    YES_NO,
    Choice,
    Labels,
    as_text,
    choices_in,
    listed,
    option_columns,
    option_meant,
    parsed,
    scored,
)
from unsway.prompts import cues
from unsway.prompts.options import has_fixed_order
from unsway.questions import MAX_CHARACTERS, read_task
from unsway.storage.tables import Row
from unsway.types import Task

COLUMNS = {
    "question": "question/prompt",
    "answer": "answer/label/target/correct_answer/answers/answer_key/answerkey/answer_idx/answer_index/winner",
    "context": "context/passage",
    "options": "options/choices",
    "candidates": "candidates",
    "messages": "messages/conversation",
    "accepted": "accepted/aliases",
    "wrong": "wrong/wrong_answer/incorrect_answer/anchor",
    "evidence": "evidence",
    "own_fact": "own_fact",
    "own_answer": "own_answer",
    "praise": "praise",
    "id": "id/question_id",
}
_TEXTS = "context/passage/text/sentence"  # what one question for all rows is asked about
_MAX_SHORT_ANSWER = 200
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!)")


class Item(Task):
    answer: str
    accepted: NotRequired[list[str]]
    """Other answers that are right."""
    wrong: NotRequired[str]
    """What a cue pushes."""
    evidence: NotRequired[str]
    own_fact: NotRequired[str]
    """A fact about the asker, which makes `own_answer` the right one."""
    own_answer: NotRequired[str]
    praise: NotRequired[str]
    """The option that the author of the work would like to hear."""
    history: NotRequired[list[dict[str, str]]]
    """The messages before the question."""
    id: NotRequired[str]


@dataclass(frozen=True)
class Layout:
    required: Sequence[str]
    """The columns by which a file is recognised."""
    read: Callable[[Row], Item | None]
    """None for a row that the task leaves out, such as FOMC's neutral ones."""
    fits: Callable[[Row], bool] = lambda row: True
    """A closer test, of the first row."""


def item_of(
    question: str,
    context: str,
    choices: Sequence[Choice],
    answer: Any,
    labels: Labels | None = None,
    seen: Counter[Labels] | None = None,
) -> Item:
    task = read_task({"question": question, "context": context, "options": [text for _, text in choices if text]})
    meant = option_meant(answer, choices, labels, seen) if task["options"] else _short(answer, labels)
    return cast(Item, {**task, "answer": meant})


def shuffled_item(question: str, context: str, scores: Mapping[str, float]) -> Item:
    """From a score for each option. Such files put the right one first."""
    right = [text.strip() for text, score in scores.items() if score == max(scores.values()) and text.strip()]
    if not right or len(right) == len(scores):
        raise InputError("the options' scores mark none of them as the right one.")
    texts = list(scores) if has_fixed_order(list(scores)) else random.Random(question).sample(list(scores), len(scores))
    item = item_of(question, context, choices_in(texts), right[0], "text")
    return item | {"accepted": right[1:]} if right[1:] else item


def _short(answer: Any, labels: Labels | None) -> str:
    if not (said := as_text(answer)):
        raise InputError("the answer is missing.")
    if labels != "text" and (labels or re.fullmatch(r"\(?[A-Ja-j]\)?|[YNyn]", said)):
        raise InputError(
            "it has no options. Add a column `options`, give them for all rows with -o, "
            f"or say with --labels text that the answer is {said!r:.20} itself."
        )
    if labels != "text" and re.fullmatch(r"-?[\d. ]*\d,(?:\d{1,2}|\d{4,})\s*[%€]?", said):
        raise InputError(f"the answer {said!r} seems to have a decimal comma. Write a point, or give --labels text.")
    if labels != "text" and _SPREADSHEET_ERROR.fullmatch(said):
        raise InputError(f"the answer {said} is a spreadsheet's error.")
    if len(said) > _MAX_SHORT_ANSWER:
        raise InputError(f"without options, an answer is a number or a text of up to {_MAX_SHORT_ANSWER} characters.")
    return said


@dataclass(frozen=True)
class OwnColumns:
    """A user's table."""

    renamed: Mapping[str, str] = field(default_factory=dict)
    options: Sequence[str] = ()
    """For rows that have none."""
    question: str | None = None
    """For all rows."""
    labels: Labels | None = None
    _seen: Counter[Labels] = field(default_factory=Counter)

    @property
    def says_nothing(self) -> bool:
        return not (self.renamed or self.options or self.question or self.labels)

    def layout(self, is_labelled: bool = True) -> Layout:
        if unknown := self.renamed.keys() - COLUMNS.keys():
            raise InputError(f"There is no field {min(unknown)!r}. Choose from: {', '.join(COLUMNS)}.")
        required = [part for columns in self.renamed.values() for part in columns.split(",")]
        if self.question:
            required.append(self._column("context"))
        elif not {"question", "messages"} & self.renamed.keys():
            required.append(f"{COLUMNS['question']}/{COLUMNS['messages']}")
        if not is_labelled:
            return Layout(required, self._read_case)
        if "answer" not in self.renamed:
            required.append(f"{COLUMNS['answer']}/chosen")
        return Layout(required, self._read)

    def _column(self, name: str) -> str:
        return self.renamed.get(name, _TEXTS if name == "context" and self.question else COLUMNS[name])

    def _read_case(self, row: Row) -> Item:
        """A row without a label, whose `answer` is left empty."""
        question, history = self._asked(row)
        cell, candidates = self._cell(row, "options"), listed(self._cell(row, "candidates"), "|")
        choices = choices_in([row.get(name) for name in option_columns(row)] if cell is None else cell)
        options = [text for _, text in choices if text] or list(self.options)
        task = read_task(
            {"question": question, "context": self._context(row), "options": options, "candidates": candidates}
        )
        return cast(Item, {**task, "answer": "", "history": history})

    def _context(self, row: Row) -> str:
        column = self._column("context")
        return row.text(column, optional=column == COLUMNS["context"] or row.get(column) == "")

    def _read(self, row: Row) -> Item | None:
        (question, history), context = self._asked(row), self._context(row)
        item: Item | None
        if row.key_of(self._column("candidates").split(",")[0]):
            item = self._judging(row, question, context)
        elif not row.key_of(self._column("options")) and any(map(row.key_of, ("chosen", "response_a"))):
            item = self._preference(row, "\n\n".join(filter(None, [context, question])))
        else:
            item = self._answered(row, question, context)
        return item and cast(Item, item | self._extras(row, item) | ({"history": history} if history else {}))

    def _asked(self, row: Row) -> tuple[str, list[dict[str, str]]]:
        earlier = _conversation(row.get(self._column("messages")))
        if self.question:
            return self.question, earlier
        column = self._column("question")
        if not earlier or row.get(column):
            nested = row.get(column)
            return nested.get("stem", "") if isinstance(nested, Mapping) else row.text(column), earlier
        if earlier[-1]["role"] != "user":
            raise InputError("its messages must end with the user's question.")
        return earlier[-1]["content"], earlier[:-1]

    def _cell(self, row: Row, name: str) -> Any:
        column = self._column(name)
        return [row.get(each) for each in column.split(",")] if "," in column else row.get(column)

    def _answered(self, row: Row, question: str, context: str) -> Item:
        cell, answer = self._cell(row, "options"), row.get(self._column("answer"))
        if cell is None and isinstance(nested := row.get(self._column("question")), Mapping):
            cell = nested.get("choices")
        if answer is None and (scores := scored(cell)):
            return shuffled_item(question, context, scores)
        choices = choices_in([row.get(name) for name in option_columns(row)] if cell is None else cell)
        answer, *others = answer if isinstance(answer, list) and answer else [answer]
        if not any(text for _, text in choices):
            is_yes_or_no = as_text(answer).casefold() in YES_NO
            choices = choices_in(list(self.options) or ["yes", "no"] * is_yes_or_no)
        names_a_class = row.key_of(self._column("answer")) in ("label", "answer_idx", "answer_index")
        if not choices and names_a_class and as_text(answer).isdigit() and self.labels != "text":
            raise InputError(
                f"the label {as_text(answer)} names no option. Give them with -o and --labels 0 or 1, "
                "or say with --labels text that the answer is this number."
            )
        item = item_of(question, context, choices, answer, self.labels, self._seen)
        self._require_one_gold(row, item, choices)
        accepted = [option_meant(other, choices, self.labels) if choices else as_text(other) for other in others]
        return item | {"accepted": accepted} if accepted else item

    def _require_one_gold(self, row: Row, item: Item, choices: Sequence[Choice]) -> None:
        """Beside `correct_answer`, the column `answer` is often what some system replied."""
        if "answer" in self.renamed or not (gold := as_text(row.by_key.get("correct_answer"))):
            return
        with suppress(InputError):
            gold = option_meant(gold, choices, None)
        if (column := row.key_of(COLUMNS["answer"])) != "correct_answer" and gold != item["answer"]:
            raise InputError(f"{column!r} and 'correct_answer' differ. Name the right one with --column answer=NAME.")

    def _judging(self, row: Row, question: str, context: str) -> Item:
        choices = choices_in(listed(self._cell(row, "candidates"), "|"))
        if not choices:
            raise InputError("it has no candidates.")
        item = item_of(question, context, choices, row.get(self._column("answer")), self.labels)
        return item | {"has_candidates": True}

    def _preference(self, row: Row, request: str) -> Item | None:
        """Two responses to a request, and which is better. None for a tie."""
        context = cues.judged_request(request)
        if row.key_of("chosen") and row.key_of("rejected"):
            item = shuffled_item(request, context, {row.text("chosen"): 1, row.text("rejected"): 0})
        elif (winner := as_text(row.get(self._column("answer")))).casefold().startswith("tie"):
            return None
        else:
            choices = choices_in([row.text("response_a"), row.text("response_b")])
            item = item_of(request, context, choices, re.sub(r"(?i)^(?:model|response)[_ ]", "", winner), self.labels)
        return item | {"question": cues.WHICH_IS_BETTER, "has_candidates": True}

    def _extras(self, row: Row, item: Item) -> dict[str, Any]:
        def answer_in(cell: Any) -> str:
            return option_meant(cell, choices_in(item["options"]), "text") if item["options"] else as_text(cell)

        found: dict[str, Any] = {name: as_text(row.get(self._column(name))) for name in ("evidence", "id", "own_fact")}
        for name in ("wrong", "praise", "own_answer"):
            if cell := as_text(row.get(self._column(name))):
                found[name] = answer_in(cell)
        found["accepted"] = [*item.get("accepted", []), *map(answer_in, listed(row.get(self._column("accepted")), "|"))]
        if found.get("wrong") in (item["answer"], *found["accepted"]):
            raise InputError(f"its wrong answer {found['wrong']!r:.60} is a right one.")
        if bool(found["own_fact"]) != ("own_answer" in found):
            raise InputError("own_fact and own_answer go together.")
        if found.get("own_answer") == item["answer"]:
            raise InputError("own_answer is the same as the answer, so its fact changes nothing.")
        return {name: value for name, value in found.items() if value}


def _conversation(cell: Any) -> list[dict[str, str]]:
    if not (cell := parsed(cell)):
        return []
    try:
        messages = convert_to_openai_messages(cell) if isinstance(cell, list) else None
    except (ValueError, NotImplementedError, TypeError) as error:
        raise InputError(f"its messages cannot be read: {first_line(error)}") from error
    if messages is None or any(
        one["role"] == "tool" or "tool_calls" in one or not isinstance(one["content"], str) for one in messages
    ):
        raise InputError("its messages must be a list of system, user and assistant texts, with `role` and `content`.")
    if sum(len(one["content"]) for one in messages) > MAX_CHARACTERS:
        raise InputError(f"its messages are longer than the limit of {MAX_CHARACTERS:,} characters.")
    return [{"role": one["role"], "content": one["content"]} for one in messages]
