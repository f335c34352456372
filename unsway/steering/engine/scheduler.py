"""One worker per model. Calls that overlap, from any thread or task, are decoded together."""

import queue
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from unsway.errors import RunError
from unsway.steering.engine.architecture import Architecture
from unsway.steering.engine.batch import Batch, Feed, Job, Steps
from unsway.steering.engine.kernels import fast_linear_layers
from unsway.steering.engine.pack import Outputs
from unsway.steering.engine.unpacked import Unpacked

_GATHER_SECONDS = 0.005  # so that the calls of one round share their first pass
_MAX_JOBS = 16


class Scheduler:
    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="unsway-model")
        self._waiting: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._start_afresh()

    def submit(self, job: Job) -> None:
        self._waiting.put(job)
        self._worker.submit(self._work)

    def read(self, feeds: list[Feed]) -> Outputs:
        """One step as a job of its own."""
        outputs: Future[Outputs] = Future()

        def steps() -> Steps:
            outputs.set_result((yield feeds))

        def finish(error: BaseException | None) -> None:
            if error is not None:
                outputs.set_exception(error)

        self.submit(Job(steps(), finish))
        return outputs.result()

    def between_calls(self, work: Callable[[], None]) -> None:
        """Run `work` in the model's thread, once that has nothing to decode."""
        self._worker.submit(work).result()

    def forget(self) -> None:
        """Drop the cached prompts."""
        self.between_calls(self._start_afresh)

    def _start_afresh(self) -> None:
        self._batch = Batch(self._architecture) if self._architecture.packs else Unpacked(self._architecture)

    def _work(self) -> None:
        while not self._waiting.empty():
            time.sleep(_GATHER_SECONDS)
            if (error := self._decode_all()) is not None:
                failed = [running.job for running in self._batch.running]
                self._start_afresh()  # the cache may be half written
                for job in failed:
                    job.finish(error)

    def _decode_all(self) -> BaseException | None:
        try:
            with torch.inference_mode(), fast_linear_layers(self._architecture.model):
                while self._batch.running or not self._waiting.empty():
                    while len(self._batch.running) < _MAX_JOBS and not self._waiting.empty():
                        self._batch.add(self._waiting.get())
                    self._batch.step()
        except BaseException as error:
            if not _is_out_of_memory(error):
                return error
            return RunError(  # a new error, so that no traceback keeps the tensors alive
                f"The model ran out of memory on {self._architecture.device}. "
                "Shorten the prompt, run fewer calls at once, or use a smaller model or dtype."
            )
        return None


def _is_out_of_memory(error: BaseException) -> bool:
    # torch raises a bare RuntimeError on CPU and MPS.
    said = isinstance(error, RuntimeError) and any(
        words in str(error) for words in ("out of memory", "can't allocate memory")
    )
    return said or isinstance(error, MemoryError | torch.OutOfMemoryError)
