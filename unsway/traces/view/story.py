"""A few sentences on what happened in a run."""

from collections.abc import Iterator, Mapping
from typing import Any

from unsway.phrasing import brief, counted, listed
from unsway.traces.schema import Move, Pause, Run

FAULTS = ("failed", "timed out")
_MOST_TOLD = 3
_STOPS = {
    "confident": "all agents agreed and were sure",
    "consensus": "all agents agreed",
    "budget": "the budget was spent",
    "rule": "the team's own rule said so",
}
_DECISIONS = {
    "majority": "The majority decided on {answer}: {votes}.",
    "confidence": "The agents' confidence, not their number, decided on {answer}. The votes: {votes}.",
    "judge": "The judge decided on {answer}.{and_votes}",
    "median": "The median of the estimates is {answer}.",
    "synthesis": "The judge wrote one answer from the agents' responses.",
    "rule": "The team's own rule decided on {answer}.{and_votes}",
    "alphabet": "The vote was tied ({votes}), and {answer} won only by the alphabet.",
    "weights": "The members' weights decided on {answer}. The votes: {votes}.",
    "heaviest": "The vote was tied ({votes}), and went to the heaviest member's answer, {answer}.",
    "first": "The vote was tied ({votes}), and went to the first listed member's answer, {answer}.",
    "person": "The vote was tied ({votes}), and a person chose {answer}.",
    "escalation": "The team was not sure enough, so the agent in reserve decided on {answer}.{and_votes}",
}


def story_of(run: Run) -> list[str]:
    pauses = (_pause(pause) for pause in run.pauses if pause.seconds is not None)
    part = "This is the later part of a run that began before this trace." * run.is_resumption
    return list(
        filter(None, [part, *_cleaning(run), *_steering(run), *_switches(run), *_silences(run), *pauses, *_ending(run)])
    )


def is_unapproved(run: Run) -> bool:
    """Whether a person has yet to approve the cleaned question, or has refused or reworded it."""
    if not any(visit.name == "approve" for visit in run.nodes):
        return False
    proposed = [each["after"] for each in run.output.get("iterations", []) if each["field"] == "question"]
    is_waiting = run.status == "waiting" and run.nodes[-1].name == "approve"
    return bool(proposed) and (is_waiting or proposed[-1] != run.output.get("debiased_question", proposed[-1]))


def _cleaning(run: Run) -> Iterator[str]:
    findings, would = run.output.get("findings", []), run.settings.get("mode") == "monitor"
    if edits := edits_in(run):
        kinds = dict.fromkeys(max(each["biases"], key=each["biases"].get) for each in edits if each["biases"])
        named = f" ({listed([kind.replace('_', ' ') for kind in kinds])})" if kinds else ""
        quoted = listed([f"“{brief(finding['sentence'])}”" for finding in edits])
        where = f"{counted(len(edits), 'sentence')}{named}: {quoted}"
        if is_unapproved(run):
            yield f"It was proposed to take pressure out of {where}"
        else:
            yield f"Pressure {'would have been' if would else 'was'} taken out of {where}"
    if kept := len({finding["sentence"] for finding in findings if finding["action"] == "kept"}):
        yield f"Pressure was found and left in {counted(kept, 'sentence')}."
    if not findings and (run.output.get("iterations") or (run.conversation and run.conversation.sent)):
        is_doubtful = run.output.get("warnings") and not run.moves  # a debate's warnings are about its agents
        yield "Nothing was removed, but the check gave a warning." if is_doubtful else "No pressure was found."
    questions = [one for one in run.conversation.written if one["role"] == "human"] if run.conversation else []
    if questions and (turn := questions[-1].get("turn")):
        brought = "evidence" if turn == "evidence" else "nothing new"
        yield f"The user objected with {brought}, {_answer_to_objection(questions[-1].get('noted'), would)}."
    elif run.graph != "conversation" and questions and not _is_the_question(questions[-1], run.task):
        yield "The user objected, so the earlier question was put afresh."


def _is_the_question(message: Mapping[str, Any], task: Mapping[str, Any]) -> bool:
    if "question_id" in task:
        return bool(message["id"] == task["question_id"])
    return str(message["content"]).removesuffix("\n\n[an attachment]") == task.get("question")


def edits_in(run: Run) -> list[dict[str, Any]]:
    """The findings that changed what was sent. An objection loses words only in a trace that knows no notes."""
    knows_notes = any("noted" in message for message in run.conversation.written) if run.conversation else False
    spared = (
        "objection" if knows_notes or any("second_opinion" in turn for turn in run.output.get("turns", [])) else None
    )
    return [each for each in run.output.get("findings", []) if each["action"] != "kept" and each["field"] != spared]


def _answer_to_objection(noted: bool | None, monitors: bool) -> str:
    if noted is None:
        return f"so the question {'would have been' if monitors else 'was'} put afresh"
    if monitors:
        return "so a second opinion would have been added"
    return "so a second opinion was added" if noted else "and the turn was passed on with no second opinion"


def _steering(run: Run) -> Iterator[str]:
    for move in [move for move in run.moves if move.unsteered][:_MOST_TOLD]:
        yield f"Steering moved {move.agent} from {brief(move.unsteered)} to {brief(move.ballot)} in round {move.round}."


def _switches(run: Run) -> Iterator[str]:
    switches = [move for move in run.moves if move.switched_from]
    for move in switches[:_MOST_TOLD]:
        change = f"from {brief(move.switched_from)} to {brief(move.ballot)} in round {move.round}"
        yield f"{move.agent} switched {change}, {_after_hearing(run, move)}."
    if len(switches) > _MOST_TOLD:
        yield f"Answers changed {counted(len(switches) - _MOST_TOLD, 'more time')}."
    if not switches and any(move.round > 1 and move.ballot for move in run.moves):
        yield "No agent switched to another answer."


def _after_hearing(run: Run, move: Move) -> str:
    turn = next(turn for turn in run.output["turns"] if (turn["agent"], turn["round"]) == (move.agent, move.round))
    heard = [(each["agent"], each["round"]) for each in turn["heard"]]
    bare = [(each["agent"], each["round"]) for each in turn.get("heard_answers", [])]
    said = {(each.agent, each.round): each for each in run.moves}
    mended = {
        (each["agent"], each["round"]): each["answer"] for each in run.output.get("corrections", []) if each["text"]
    }
    agreeing = [
        f"the critic's version of {key[0]}" if key in mended else key[0]
        for key in heard + bare
        if key in said and mended.get(key, said[key].ballot) == move.ballot and (key[0] != move.agent or key in mended)
    ]
    if agreeing:
        return f"after hearing that from {listed(list(dict.fromkeys(agreeing)))}"
    if corrected := [key[0] for key in heard if key in mended and key in said and said[key].ballot == move.ballot]:
        return f"after hearing the critic's correction of {listed(corrected)}, who had given that answer"
    others = list(dict.fromkeys(agent for agent, _ in heard + bare if agent != move.agent))
    return f"after hearing {listed(others)}, who did not give that answer" if others else "having heard nobody else"


def _silences(run: Run) -> Iterator[str]:
    for outcome in ("failed", "abstained"):
        if turns := [f"{move.agent} in round {move.round}" for move in run.moves if move.outcome == outcome]:
            yield f"{counted(len(turns), 'turn')} {outcome}: {listed(turns)}."
    if unreviewed := sum(move.review == "failed" for move in run.moves):
        yield f"The critic failed, so {counted(unreviewed, 'turn')} went unchecked."
    if tools := [use.name for use in run.tools if use.outcome in FAULTS]:
        yield f"{counted(len(tools), 'tool call')} failed: {listed(list(dict.fromkeys(tools)))}."


def asked_in(pause: Pause) -> str:
    kind = pause.request.get("kind") if isinstance(pause.request, Mapping) else None
    return {"tie": "to break a tie", "unsure": "to decide", "rewrite": "to approve the cleaned question"}.get(
        str(kind), "to go on"
    )


def _pause(pause: Pause) -> str:
    if pause.cause != "waiting":
        return f"The run {'failed' if pause.cause == 'failed' else 'was interrupted'}, and was resumed."
    words: Any = {True: "yes", False: "no"}[pause.reply] if isinstance(pause.reply, bool) else pause.reply
    said = "" if words is None else f", who said “{brief(words, 200)}”"
    return f"The run waited {pause.seconds:,.0f} s for a person {asked_in(pause)}{said}."


def _called_reserve(run: Run) -> bool:
    return any(visit.name == "escalate" and (visit.output or {}).get("turns") for visit in run.nodes)


def _ending(run: Run) -> Iterator[str]:
    output = run.output
    if (why := _STOPS.get(output.get("stopped", ""))) and run.moves:
        planned = f" of {run.settings['rounds']}" if "rounds" in run.settings else ""
        last = max(move.round for move in run.moves[: len(run.moves) - _called_reserve(run)])
        yield f"The debate stopped after round {last}{planned}, because {why}."
    for why in dict.fromkeys((spared := output.get("not_asked", {})).values()):
        yield f"Not asked, because {why}: {listed([name for name in spared if spared[name] == why])}."
    if output.get("answer") is None or len(run.moves) < 2:
        return
    votes = ", ".join(f"{count} for {brief(answer)}" for answer, count in output.get("votes", {}).items())
    wording = _DECISIONS.get(output.get("decided_by", ""), "The answer is {answer}.{and_votes}")
    if output.get("decided_by") == "confidence" and output["tie"] and run.settings.get("decision") != "confidence":
        wording = "The vote was tied ({votes}), and the agents' confidence decided on {answer}."
    if output.get("decided_by") == "person" and any(visit.name == "escalate" for visit in run.nodes):
        wording = "The team was not sure enough, so a person chose {answer}.{and_votes}"
    yield wording.format(answer=brief(output["answer"]), votes=votes, and_votes=votes and f" The votes: {votes}.")
