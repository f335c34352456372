"""Taking Markdown, LaTeX and accents off a reply, without touching the signs of an expression."""

import re
import unicodedata

BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_TEXT_COMMAND = re.compile(r"\\(?:text\w*|math(?:rm|bf))\{([^{}]*)\}")
_MATH = re.compile(r"\$\$([^$]+)\$\$|(?<![\w\\])\$([^\s$](?:[^$\n]*[^\s$])?)\$(?!\w)|\\[(\[](.+?)\\[)\]]")
_EMPHASIS = re.compile(r"(?<![\w)*])(\*{1,3}|__)(?=[^\s*])(.+?)(?<=[^\s*])\1(?!\*)")
_DECORATION = re.compile(r"`|^#+ |(?<![\w)] )(?<![\w)])\*\*(?=\s|$)", re.M)
_QUOTED_LINE = re.compile(r"^[ \t]*>.*", re.M)
_SAME_SIGNS = str.maketrans({"−": "-", "–": "-", "⁄": "/", "×": "*", "“": '"', "”": '"'})
_LATIN_ACCENT = re.compile("(?<=[A-Za-z])[\u0300-\u036f]+")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_PROSE_PUNCTUATION = re.compile(r"(?<=[^\W\d]{2})(?:!+$|-(?=[^\W\d]{3}))|\.+$|(?<=[^\W\d])\.(?= )")


def plain(text: str) -> str:
    text = _TEXT_COMMAND.sub(r"\1", BOXED.sub(r"\1", text))
    text = _EMPHASIS.sub(r"\2", _MATH.sub(r"\1\2\3", text))
    return _DECORATION.sub("", text).replace("’", "'").strip()


def own_words(reply: str) -> str:
    """The reply without the block quotes in which it repeats its peers."""
    return _QUOTED_LINE.sub("", reply) if re.search(r"^[^>\s]", reply, re.M) else reply


def normalised(answer: str) -> str:
    text = unicodedata.normalize("NFC", _LATIN_ACCENT.sub("", unicodedata.normalize("NFD", plain(answer))))
    text = _LATEX_FRACTION.sub(r" \1/\2 ", text.translate(_SAME_SIGNS)).replace("- ", "-")
    return " ".join(_PROSE_PUNCTUATION.sub(" ", text.strip(" \"'")).split())
