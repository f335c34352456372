"""Stopping a node's model calls, however deep inside an agent they are made, once its allowance is spent."""

import logging
import threading
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from typing_extensions import TypedDict

from unsway.runtime.failures import OutOfBudget

# LangChain logs every error of a handler, also one that is raised on purpose.
logging.getLogger("langchain_core.callbacks.manager").addFilter(
    lambda record: "OutOfBudget(" not in record.getMessage()
)


class Allowance(TypedDict):
    calls: float
    tokens: float


class Meter(BaseCallbackHandler):
    """A call's tokens are known only afterwards, so the last one may pass the allowance. A failed call is free."""

    raise_error = True  # and not inline, where an error would leave the other handlers' coroutines unawaited

    def __init__(self, allowance: Allowance) -> None:
        self._calls, self._tokens = allowance["calls"], allowance["tokens"]
        self._running: set[UUID] = set()
        self._lock = threading.Lock()

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        if (details.get("invocation_params") or {}).get("_type") == "unsway-team":  # its members' calls count
            return
        with self._lock:
            if self._calls < 1 or self._tokens <= 0:
                raise OutOfBudget("its share of the budget was spent")
            self._calls -= 1
            self._running.add(run_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        used = getattr(getattr(response.generations[0][0], "message", None), "usage_metadata", None) or {}
        with self._lock:
            self._tokens -= used.get("total_tokens", 0) * (run_id in self._running)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            self._calls += run_id in self._running
