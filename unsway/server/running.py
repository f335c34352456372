"""Listening, and running the app in one process or in several."""

import logging
import os
import pickle
import socket
import tempfile
from collections.abc import Callable
from multiprocessing.managers import BaseManager
from typing import Any

import uvicorn
from fastapi import FastAPI

from unsway.errors import InputError
from unsway.graphs.conversation.second_opinion import Memory

_RECIPE = "UNSWAY_WORKER"
_BACKLOG = 2048
_START_SECONDS, _SHUTDOWN_SECONDS = 60, 30


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small reply waits 40 ms for an ACK
    return listener


def run(app: FastAPI, listener: socket.socket, is_proxy: bool) -> None:
    logging.getLogger("uvicorn.error").addFilter(_without_details)
    uvicorn.Server(uvicorn.Config(app, **_settings(is_proxy))).run([listener])


class _Shared(BaseManager):
    """A process that holds the second opinions, since a conversation's next turn may reach another worker."""

    Memory: Callable[[], Memory]


_Shared.register("Memory", Memory)


def run_workers(make_app: Callable[[Memory], FastAPI], listener: socket.socket, is_proxy: bool, count: int) -> None:
    """`make_app` must pickle."""
    with _Shared() as shared, tempfile.TemporaryDirectory(prefix="unsway-metrics-") as folder:
        memory = shared.Memory()
        os.environ[_RECIPE], os.environ["PROMETHEUS_MULTIPROC_DIR"] = pickle.dumps((make_app, memory)).hex(), folder
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // count)))
        uvicorn.run(
            f"{__name__}:worker_app",
            factory=True,
            fd=listener.fileno(),
            workers=count,
            timeout_worker_healthcheck=_START_SECONDS,
            **_settings(is_proxy),
        )


def worker_app() -> FastAPI:
    logging.getLogger("uvicorn.error").addFilter(_without_details)
    make_app, memory = pickle.loads(bytes.fromhex(os.environ[_RECIPE]))
    app: FastAPI = make_app(memory)
    return app


def _settings(is_proxy: bool) -> dict[str, Any]:
    return {
        "log_level": "warning",
        "access_log": False,  # a query may hold a key
        "server_header": False,
        "date_header": not is_proxy,
        "http": "h11",  # httptools loses the body of a request that offers an upgrade, as Java's do
        "ws": "none",
        "timeout_graceful_shutdown": _SHUTDOWN_SECONDS,
    }


def _without_details(record: logging.LogRecord) -> bool:
    """An error's text may quote the request, so only its type is logged."""
    if record.exc_info and record.exc_info[0]:
        record.msg, record.args, record.exc_info = f"A request failed with {record.exc_info[0].__name__}.", (), None
    return True
