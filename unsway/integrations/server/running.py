"""Running the app on uvicorn, with a log that holds no prompt and no key."""

import logging
import socket

import uvicorn
from fastapi import FastAPI

from unsway.errors import InputError

_BACKLOG = 2048
_SHUTDOWN_SECONDS = 30


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small reply waits 40 ms for an ACK
    return listener


def run(app: FastAPI, listener: socket.socket, is_proxy: bool) -> None:
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # a query may hold a key
        server_header=False,
        date_header=not is_proxy,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    logging.getLogger("uvicorn.error").addFilter(_without_details)
    uvicorn.Server(config).run([listener])


def _without_details(record: logging.LogRecord) -> bool:
    """An error's text may quote the request, so only its type is logged."""
    if record.exc_info and record.exc_info[0]:
        record.msg, record.args, record.exc_info = f"A request failed with {record.exc_info[0].__name__}.", (), None
    return True
