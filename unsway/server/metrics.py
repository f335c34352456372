"""What `/metrics` counts. No label holds a user's text."""

import os

from fastapi.responses import Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_REGISTRY = CollectorRegistry()
REQUESTS = Counter("unsway_requests", "Requests that may hold talk.", ["format", "outcome"], registry=_REGISTRY)
FINDINGS = Counter("unsway_findings", "Pressure in each request's newest message.", ["type"], registry=_REGISTRY)
OBJECTIONS = Counter("unsway_objections", "Requests whose newest message objects.", registry=_REGISTRY)
OPINIONS = Counter("unsway_second_opinions", "Calls for a second opinion.", ["outcome"], registry=_REGISTRY)
TOKENS = Counter("unsway_second_opinion_tokens", "Their tokens.", ["direction"], registry=_REGISTRY)
ADDED = Histogram("unsway_added_seconds", "Reading a request, with its second opinion.", registry=_REGISTRY)
QUEUE = Gauge("unsway_queue_length", "Requests being read.", registry=_REGISTRY, multiprocess_mode="livesum")


def metrics() -> Response:
    registry = _REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
