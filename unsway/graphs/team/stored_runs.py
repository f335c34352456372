"""The command line's runs, kept in SQLite or PostgreSQL together with their team."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from pydantic import TypeAdapter

from unsway.errors import InputError
from unsway.graphs.state import STATE_VERSION
from unsway.graphs.team.code import CodePlan
from unsway.graphs.team.plan import TeamPlan
from unsway.storage.checkpoints import Store
from unsway.types import Task

_PLANS: TypeAdapter[TeamPlan | CodePlan] = TypeAdapter(TeamPlan | CodePlan)


@dataclass(frozen=True)
class StoredRun:
    thread: str
    plan: TeamPlan | CodePlan
    task_digest: str

    @classmethod
    def of(cls, thread: str, plan: TeamPlan | CodePlan, task: Task) -> "StoredRun":
        return cls(thread, plan, hashlib.sha256(json.dumps(task, sort_keys=True).encode()).hexdigest())

    @classmethod
    async def find(cls, store: Store, thread: str) -> "StoredRun | None":
        if (checkpoint := await store.aget_tuple({"configurable": {"thread_id": thread}})) is None:
            return None
        metadata: Any = checkpoint.metadata
        if "unsway_team" not in metadata:
            raise InputError(f"The thread {thread!r} was not started by `unsway ask`.")
        if metadata["unsway_state_version"] > STATE_VERSION:
            raise InputError(f"The thread {thread!r} is of version {metadata['unsway_state_version']}; upgrade unsway.")
        return cls(thread, _PLANS.validate_json(metadata["unsway_team"]), metadata["unsway_task"])

    def is_same_as(self, stored: "StoredRun") -> bool:
        plan = self.plan
        if isinstance(plan, TeamPlan) and isinstance(stored.plan, TeamPlan):
            plan = plan.with_defaults_of(stored.plan)
        return (plan.model_dump(), self.task_digest) == (stored.plan.model_dump(), stored.task_digest)

    @property
    def config(self) -> RunnableConfig:
        metadata = {"unsway_team": self.plan.model_dump_json(exclude_none=True), "unsway_task": self.task_digest}
        return {"configurable": {"thread_id": self.thread}, "metadata": metadata}
