"""A row's options, in whatever shape they were saved, and the one that its answer means."""

import ast
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count, takewhile
from string import ascii_lowercase, ascii_uppercase
from typing import Any, Literal, NamedTuple

from unsway.errors import InputError, warn_unused
from unsway.prompts.options import own_labels
from unsway.storage.tables import Row

Labels = Literal["text", "letters", "0", "1"]
"""What the answer column holds: an option's text, its letter, or its position counted from 0 or from 1."""

YES_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
_OPTION_COLUMN = re.compile(r"(option|choice|answer|ans|op)_?(\d{1,2}|[a-z])")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_SETTLING_ROWS = 20
_COMMA_IN_NUMBER = re.compile(r"\d,\d{3}(?!\d)")


class Choice(NamedTuple):
    label: str
    text: str
    """Empty for a blank, which still takes up its letter."""


def as_text(cell: Any) -> str:
    if isinstance(cell, list | dict):
        raise InputError(f"expected text or a number, not {cell!r:.60}.")
    is_whole = isinstance(cell, float) and cell.is_integer()  # a DataFrame's column with a gap holds floats
    return "" if cell is None else str(int(cell) if is_whole else cell).strip()


def parsed(cell: Any) -> Any:
    """The list or map that JSON, pandas or numpy wrote into a cell, or else the cell."""
    if not isinstance(cell, str) or not cell.startswith(("[", "{")):
        return cell
    if re.fullmatch(r"\[\s*\]", _QUOTED.sub("", cell)):  # numpy writes no commas, so Python would join the texts
        cell = f"[{', '.join(_QUOTED.findall(cell))}]"
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(cell)
    return cell


def listed(cell: Any, separators: str = "|\n;,") -> list[Any]:
    if isinstance(cell := parsed(cell), list | tuple):
        return list(cell)
    if not isinstance(cell, str):
        return [] if cell is None else [cell]
    separator = next((each for each in separators if each in cell), None)
    if separator == "," and (_COMMA_IN_NUMBER.search(cell) or (", " in cell and re.search(r",\S", cell))):
        raise InputError(f"the commas in {cell!r:.60} are ambiguous. Put | between the options.")
    return cell.split(separator) if separator else [cell] * bool(cell)


def choices_in(cell: Any) -> list[Choice]:
    cell = parsed(cell)
    if isinstance(cell, Mapping) and cell.keys() == {"label", "text"}:
        return [Choice(as_text(label), as_text(text)) for label, text in zip(cell["label"], cell["text"], strict=False)]
    if isinstance(cell, Mapping):
        if not all(re.fullmatch(r"\(?(?:[A-Za-z]|\d{1,2})\)?", str(label)) for label in cell):
            raise InputError("a map of options goes from letters to texts, or from texts to 0 or 1.")
        return [Choice(str(label).strip("()"), as_text(text)) for label, text in cell.items()]
    entries = listed(cell)
    if entries and all(isinstance(entry, Mapping) and {"label", "text"} <= entry.keys() for entry in entries):
        return [Choice(as_text(entry["label"]), as_text(entry["text"])) for entry in entries]
    texts = [as_text(entry) for entry in entries]
    if len(texts) > len(ascii_uppercase):
        raise InputError(f"it has {len(texts)} options; the limit is {len(ascii_uppercase)}.")
    return [Choice(*pair) for pair in zip(own_labels(texts) or ascii_uppercase, texts, strict=False)]


def scored(cell: Any) -> dict[str, float] | None:
    """The cell, if it is a map from each option's text to 0 or 1."""
    is_map = isinstance(cell := parsed(cell), Mapping) and len(cell) > 1
    return dict(cell) if is_map and all(score in (0, 1) for score in cell.values()) else None


def option_columns(row: Row) -> list[str]:
    """A, B, C and so on, or the longest family such as option_0, option_1, in order."""
    families: dict[str, list[tuple[int, str]]] = {}
    for key in row.by_key:
        if (found := _OPTION_COLUMN.fullmatch(key)) and key not in ("options", "choices", "answers"):
            place = int(found[2]) if found[2].isdigit() else ascii_lowercase.index(found[2])
            families.setdefault(found[1], []).append((place, key))
    letters = list(takewhile(row.by_key.__contains__, ascii_lowercase))
    longest = max([letters, *([key for _, key in sorted(family)] for family in families.values())], key=len)
    return longest if len(longest) > 1 else []


def option_meant(
    answer: Any, choices: Sequence[Choice], labels: Labels | None, seen: Counter[Labels] | None = None
) -> str:
    """`seen` counts how the file's earlier rows wrote their answers. If many all agree, that settles a doubtful one."""
    seen = Counter() if seen is None else seen
    if not (said := as_text(answer)):
        raise InputError("the answer is missing.")
    by_text = {text.casefold(): text for _, text in choices if text}
    if by_text.keys() == {"yes", "no"}:
        by_text |= {word: by_text[stance] for word, stance in (YES_NO | {"y": "yes", "n": "no"}).items()}
    as_written = by_text.get(said.casefold())
    as_label = {label.upper(): text for label, text in choices}.get(said.strip("().").upper())
    is_ambiguous = not labels and as_written and as_label and as_written != as_label
    if is_ambiguous and len(seen) == 1 and seen.total() >= _SETTLING_ROWS:
        (labels,) = seen
        warn_unused(f"The answer {said!r} could mean two options. It is read as {labels}, like all rows before it.")
    elif bool(as_written) != bool(as_label):
        seen["text" if as_written else "letters"] += 1
    if labels in ("0", "1"):
        meant = {str(place): text for place, (_, text) in zip(count(int(labels)), choices)}.get(said)
    elif labels:
        meant = as_written if labels == "text" else as_label
    elif is_ambiguous:
        raise InputError(
            f"the answer {said!r} is ambiguous: it is an option, and the label of {as_label!r:.40}. "
            "Say which with --labels text or --labels letters."
        )
    else:
        meant = as_written or as_label
    if meant:
        return meant
    is_unsettled = said.isdigit() and not labels
    hint = " A number could count from 0 or from 1: say which with --labels." if is_unsettled else ""
    raise InputError(f"the answer {said!r:.60} is not one of the options.{hint}")
