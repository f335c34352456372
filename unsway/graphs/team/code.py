"""A team that is written in Python, and named as `FILE.py:NAME`."""

import inspect
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from langgraph.types import Checkpointer
from pydantic import BaseModel

from unsway.agents.agent import Agent
from unsway.errors import InputError
from unsway.graphs.base import Graph
from unsway.graphs.team.graph import Recipe, recipe_of
from unsway.runtime.callables import load_object
from unsway.storage.tables import read_text


class CodePlan(BaseModel):
    source: str
    settings: dict[str, Any] = {}
    """From flags. They overrule the code's."""

    @classmethod
    def of(cls, reference: str, settings: dict[str, Any]) -> "CodePlan":
        path, _, name = reference.rpartition(":")
        return cls(source=f"{Path(path).resolve()}:{name}", settings=settings)

    @cached_property
    def recipe(self) -> Recipe:
        if (recipe := team_in(load_object(self.source))) is None:
            raise InputError(f"{self.source} must be a team, a list of agents, or a function that returns either.")
        return replace(recipe, digest=read_text(self.source.rpartition(":")[0])).overruled(self.settings)

    def build(self, checkpointer: Checkpointer = None) -> Graph[Any]:
        return self.recipe.build(checkpointer)


def is_code(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def team_in(found: object) -> Recipe | None:
    if inspect.isfunction(found) and not inspect.signature(found).parameters:
        found = found()
    if isinstance(found, list | tuple) and found and all(isinstance(each, Agent) for each in found):
        return Recipe(found, {})
    return recipe_of(found)
