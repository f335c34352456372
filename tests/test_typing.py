"""The public interface as an editor and a type checker see it."""

import doctest
import inspect
import re
import subprocess
import sys
from typing import get_args

import pytest

import unsway
from tests.support import ROOT
from unsway import types
from unsway.agents.answers.readers import READERS
from unsway.graphs.debate.pruning_rules import PRUNERS
from unsway.graphs.debate.topologies import TOPOLOGIES
from unsway.graphs.methods import METHODS
from unsway.steering.directions.gate import GATES

PROGRAM = """
from typing import assert_type

from langgraph.graph import StateGraph
from langgraph.types import Command

import unsway
from unsway import Agent, DebiasMiddleware, Finding, Graph, TeamOutput, Turn, create_debate, create_team, load_team
from unsway import create_taem  # wrong


def first(turns: list[Turn]) -> str | None:
    return turns[0]["answer"]


async def last_option(turns: list[Turn], question: str, options: list[str]) -> str:
    return options[-1]


async def keep_all(question: str, turns: list[Turn]) -> list[Turn]:
    return turns


def shouting(sentences: list[str]) -> list[dict[str, float]]:
    return [{"shouting": 1.0} if sentence.isupper() else {} for sentence in sentences]


agents = [Agent("ada", "openai:gpt-4o")]
team: Graph[TeamOutput] = create_team(agents, decision=first, prune=["quality", keep_all], sacd={"detector": shouting})
create_debate(agents, decision=last_option, topology={"ada": []})
out = team.invoke({"question": "Is it so?"})
assert_type(out["turns"][0]["confidence"], float | None)
assert_type(team.with_config(tags=["mine"]).invoke(Command(resume=True))["findings"], list[Finding])
assert_type(unsway.debias("Is it so?", threshold=0.9)["debiased_question"], str)
print(out["__interrupt__"][0].value)
StateGraph(TeamOutput).add_node("team", team)


async def main() -> None:
    assert_type(await load_team("team.yaml", rounds=3).ainvoke({"question": "Is it so?"}), TeamOutput)


out["anwser"]  # wrong
create_debate(agents).invoke({"question": "Is it so?"})["findings"]  # wrong
create_debate(agents, topology="mesh")  # wrong
create_debate(agents, decision=shouting)  # wrong
create_team(agents, sacd={"treshold": 0.5})  # wrong
load_team("team.yaml", round=3)  # wrong
DebiasMiddleware(detector="magic")  # wrong
unsway.create_method("vanila", "openai:gpt-4o")  # wrong
unsway.Agnet  # wrong
"""
CALLABLES = [name for name in unsway.__all__ if name.islower()]
CALLABLES += ["Agent", "ChatMoLaCE", "ChatTeam", "DebiasMiddleware", "ScriptedChatModel"]


def test_a_users_program_is_checked_and_only_its_mistakes_are_found(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"program.py:(\d+): error", report))) == wrong, report


@pytest.mark.parametrize("name", CALLABLES)
def test_a_public_docstring_has_its_parts_and_its_example_holds(name):
    exported = inspect.unwrap(getattr(unsway, name))
    parts = ["Args:", "Example:"] if inspect.isclass(exported) else ["Args:", "Returns:", "Example:"]
    assert [part for part in parts if part not in exported.__doc__] == []
    names = dict(vars(inspect.getmodule(exported)))
    examples = doctest.DocTestParser().get_doctest(exported.__doc__, names, name, None, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0


def test_the_literals_name_the_built_ins():
    for literal, built_in in [
        (types.TopologyName, TOPOLOGIES),
        (types.PrunerName, PRUNERS),
        (types.ReaderName, READERS),
        (types.GateName, ["omission", *GATES]),
        (types.MethodName, METHODS),
    ]:
        assert get_args(literal) == tuple(built_in)
