"""One worker per model. Calls that arrive together, from any thread or task, are decoded together."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from unsway.errors import RunError
from unsway.steering.engine.architecture import Architecture
from unsway.steering.engine.decoder import Job, decode
from unsway.steering.engine.kernels import fast_linear_layers
from unsway.steering.engine.pack import Pack

Result = TypeVar("Result")

_GATHER_SECONDS = 0.02
_MAX_JOBS = 16
# Every token's attention spans the whole pack, masked or not, so a pack of unrelated prompts stays small.
_PACK_TOKENS = {"cpu": 2048, "mps": 4096, "cuda": 8192}


class Scheduler:
    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="unsway-model")
        self._waiting: deque[Job] = deque()
        self._last_arrival = 0.0
        self._last_pack: Pack | None = None
        self._lock = threading.Lock()

    def submit(self, job: Job) -> None:
        with self._lock:
            self._waiting.append(job)
            self._last_arrival = time.monotonic()
        self._worker.submit(self._run_next_pack)

    def run_alone(self, work: Callable[[], Result]) -> Result:
        """Run other work on the model, between packs."""
        return self._worker.submit(self._run, work).result()

    def forget(self) -> None:
        """Drop the cached prompts of the last pack."""
        self._last_pack = None

    def pack(self, layer: int | None, prompts: list[list[int]]) -> Pack:
        """A pack that reuses the beginnings it shares with the last one. For the worker's thread only."""
        previous, self._last_pack = self._last_pack, None
        top = len(self._architecture.blocks) - 1
        prefixes = [prompt[:-1] for prompt in prompts]
        self._last_pack = Pack(self._architecture, top if layer is None else layer, prefixes, previous)
        return self._last_pack

    def _run(self, work: Callable[[], Result]) -> Result:
        try:
            with torch.inference_mode(), fast_linear_layers(self._architecture.model):
                return work()
        except BaseException as error:
            self.forget()  # its cache may be half written
            if not _is_out_of_memory(error):
                raise
        # Raised out here so that no traceback keeps the tensors alive.
        raise RunError(
            f"The model ran out of memory on {self._architecture.device}. "
            "Shorten the prompt, run fewer calls at once, or use a smaller model or dtype."
        )

    def _run_next_pack(self) -> None:
        while 0 < len(self._waiting) < _MAX_JOBS:
            if (rest := self._last_arrival + _GATHER_SECONDS - time.monotonic()) <= 0:
                break
            time.sleep(rest)
        jobs, layer = self._take()
        if not jobs:
            return
        prompts = [tokens for job in jobs for tokens, _ in job.prompts]
        try:
            self._run(lambda: decode(self.pack(layer, prompts), jobs))
        except BaseException as error:
            for job in jobs:  # a caller whose job had already finished is no longer listening
                job.finish(error)

    def _take(self) -> tuple[list[Job], int | None]:
        jobs: list[Job] = []
        layer = None
        room = _PACK_TOKENS.get(self._architecture.device.type, 2048)
        before: list[int] = []
        with self._lock:
            while self._waiting and len(jobs) < _MAX_JOBS:
                job = self._waiting[0]
                if job.cancelled.is_set():
                    self._waiting.popleft()
                    continue
                size = 0
                for tokens, _ in job.prompts:
                    size += len(tokens) - len(os.path.commonprefix([before, tokens]))
                    before = tokens
                other_layer = None not in (layer, job.layer) and layer != job.layer
                # A short tail on a shared beginning is always worth taking along.
                if jobs and (other_layer or size > max(room, len(before) // 4)):
                    break
                jobs.append(self._waiting.popleft())
                layer = job.layer if layer is None else layer
                room -= size
        return jobs, layer


def _is_out_of_memory(error: BaseException) -> bool:
    # torch raises a bare RuntimeError on CPU and MPS.
    said = isinstance(error, RuntimeError) and any(
        words in str(error) for words in ("out of memory", "can't allocate memory")
    )
    return said or isinstance(error, MemoryError | torch.OutOfMemoryError)
