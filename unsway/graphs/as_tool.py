"""A graph as a tool."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from unsway.prompts.tools import ARGUMENTS, DESCRIPTIONS
from unsway.runtime import steps
from unsway.runtime.calls import unstreamed

_FOR_THE_MODEL = (
    "answer",
    "confidence",
    "rationale",
    "dissent",
    "votes",
    "tie",
    "decided_by",
    "structured_response",
    "warnings",
)


class _Arguments(BaseModel):
    question: str = Field(description=ARGUMENTS["question"])
    options: list[str] | None = Field(default=None, description=ARGUMENTS["options"])
    context: str | None = Field(default=None, description=ARGUMENTS["context"])


class _GraphTool(StructuredTool):
    """A model that calls it reads the decision. The whole output is the message's `artifact`."""

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return _for_caller(super().run(*args, **kwargs))

    async def arun(self, *args: Any, **kwargs: Any) -> Any:
        return _for_caller(await super().arun(*args, **kwargs))


def graph_as_tool(graph: Runnable[Any, Any], name: str | None, description: str | None) -> StructuredTool:
    def ask(**question: Any) -> tuple[Any, Any]:
        output = steps.run(unstreamed(steps.just(steps.invoking(graph, question))))
        return output, output

    async def aask(**question: Any) -> tuple[Any, Any]:
        output = await steps.arun(unstreamed(steps.just(steps.invoking(graph, question))))
        return output, output

    own_name = graph.get_name()
    return _GraphTool.from_function(
        ask,
        aask,
        name=name or own_name.replace("+", "_plus"),
        description=description or DESCRIPTIONS["sacd" if own_name == "sacd" else "team"],
        args_schema=_Arguments,
        response_format="content_and_artifact",
    )


def _for_caller(result: Any) -> Any:
    if isinstance(result, ToolMessage) and isinstance(result.artifact, Mapping):
        result.artifact = output = to_jsonable_python(result.artifact, fallback=str)
        keys = _FOR_THE_MODEL if "answer" in output else ("debiased_question", "warnings")
        result.content = json.dumps({key: output[key] for key in keys if key in output}, ensure_ascii=False)
    return result
