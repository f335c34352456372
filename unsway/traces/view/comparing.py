"""Where two runs part."""

from typing import Any

from unsway.phrasing import brief, listed
from unsway.traces.view.run import RunView, TurnKey


def compare(left: RunView, right: RunView) -> list[str]:
    """Marks the turns that differ in both views, and says how."""

    def both(one: Any, other: Any) -> str:
        return f"{brief(one)} in {left.title}, but {brief(other)} in {right.title}"

    one, other = ({"graph": view.run.graph, **view.run.settings} for view in (left, right))
    said = [
        f"The {name} setting: {both(one[name], other[name])}."
        for name in one
        if other.get(name, one[name]) != one[name]
    ]
    if left.run.task.get("question") != right.run.task.get("question"):
        said.append("They were given different questions.")
    elif _as_asked(left) != _as_asked(right):
        said.append("They were given one question, and put it to their agents in different words.")
    for field, plural in (("context", "contexts"), ("options", "options")):
        if (left.run.task.get(field) or None) != (right.run.task.get(field) or None):
            said.append(f"They were given different {plural}.")
    keys = sorted({**left.turns, **right.turns}, key=lambda key: key[1])
    left.differing = right.differing = {key for key in keys if _stance(left, key) != _stance(right, key)}
    if first := next((key for key in keys if key in left.differing or _heard(left, key) != _heard(right, key)), None):
        left.first_difference = right.first_difference = first
        if first not in left.differing:
            heard = both(_heard(left, first), _heard(right, first))
            said.append(f"They part in round {first[1]}, where {first[0]} heard {heard}.")
    if key := next((key for key in keys if key in left.differing), None):
        lead = "They part" if key == first else "The first different answer is"
        said.append(f"{lead} in round {key[1]}, where {key[0]} has {both(_stance(left, key), _stance(right, key))}.")
    elif keys:
        said.append("Every turn has the same answer in both.")
    answers = [view.output.get("answer") or "no answer" for view in (left, right)]
    if keys:
        said.append(
            f"Both end with {brief(answers[0])}." if answers[0] == answers[1] else f"They end with {both(*answers)}."
        )
    return said or ["No difference was found."]


def _as_asked(view: RunView) -> object:
    return view.output.get("debiased_question", view.run.task.get("question"))


def _stance(view: RunView, key: TurnKey) -> str:
    move = view.moves.get(key)
    return "no turn" if move is None else (move.ballot or f"no vote ({move.outcome})").casefold()


def _heard(view: RunView, key: TurnKey) -> str:
    heard = sorted((each["agent"], each["round"]) for each in view.turns.get(key, {}).get("heard", []))
    names = [agent if number == key[1] - 1 else f"{agent} (round {number})" for agent, number in heard]
    return listed(names, most=len(names)) or "nobody"
