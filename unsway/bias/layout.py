"""What must not change how a text is read: its kind of line ending, and its blank lines."""

import re

Span = tuple[int, int]

LINE_GAP = re.compile(r"(?<![ \t])[ \t]*+[\r\n\u2028](?:[ \t]*+[\r\n\u2028])*+")
"""From the end of one line's words to the start of the next line that has any."""


def one_break_a_gap(text: str) -> str:
    """At the same length, with spaces in place of all but one line break of each gap."""
    return LINE_GAP.sub(lambda gap: "\n".rjust(len(gap[0])), text)
