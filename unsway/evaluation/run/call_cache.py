"""Identical deterministic calls are made once: across methods, threads and restarts."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration

from unsway.errors import RunError
from unsway.runtime.replies import has_broken_off

REUSED = "unsway_reused"
_KEPT = {"content", "additional_kwargs", "response_metadata", "usage_metadata", "tool_calls"}


class CallCache(BaseCache, BaseCallbackHandler):
    """For `invoke` only. Give it to a model both as its cache and as a callback.

    A miss claims the call for its thread, and others who want the same wait for the reply or the error.
    """

    def __init__(self, path: Path | None, model: BaseChatModel, scope: str = "") -> None:
        """`scope` tells apart models that describe themselves alike."""
        self._path, self._model, self._scope = path, model, scope
        self.fault: RunError | None = None
        """Is kept for the run to raise. Raised inside a call, it would be blamed on the model and retried."""
        self._claims: dict[int, str] = {}
        self._changed = threading.Condition()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        """Opened on first use, when the run's folder exists."""
        database = sqlite3.connect(self._path or "", check_same_thread=False, isolation_level=None)
        database.execute("PRAGMA synchronous = OFF")  # safe against a kill, and no wait for the disk
        database.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT)")
        return database

    def check(self) -> None:
        with self._changed:
            self._execute("SELECT count(*) FROM replies")
        if self.fault:
            raise self.fault

    def lookup(self, prompt: str, llm_string: str) -> list[ChatGeneration] | None:
        key = _key(prompt, self._scope + llm_string)
        with self._changed:
            self._changed.wait_for(lambda: key not in self._claims.values())
            found = self._execute("SELECT reply FROM replies WHERE key = ?", key)
            if found is None:
                self._claims[threading.get_ident()] = key
                return None
        reply = AIMessage(**json.loads(found[0]))
        reply.response_metadata[REUSED] = True
        return [ChatGeneration(message=reply)]

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Any]) -> None:
        message, key = return_val[0].message, _key(prompt, self._scope + llm_string)
        with self._changed:
            if not has_broken_off(message, self._model):  # or its retry would get the same
                reply = json.dumps(message.model_dump(include=_KEPT), default=str)
                self._execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", key, reply)
            self._claims = {thread: claimed for thread, claimed in self._claims.items() if claimed != key}
            self._changed.notify_all()

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        with self._changed:
            self._claims.pop(threading.get_ident(), None)
            self._changed.notify_all()

    def clear(self, **_: Any) -> None:
        with self._changed:
            self._execute("DELETE FROM replies")

    def _execute(self, statement: str, *values: str) -> Any:
        try:
            return self._database.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            advice = "Free some space" if "full" in str(error) or "I/O" in str(error) else "Delete it"
            self.fault = RunError(f"Cannot use {self._path}: {error}. {advice}; no finished answer is lost.")
            return None


def _key(prompt: str, llm_string: str) -> str:
    return hashlib.sha256(f"{llm_string}\0{prompt}".encode(errors="replace")).hexdigest()
