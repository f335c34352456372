"""Opening a network on ONNX Runtime."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


def open_session(path: str | Path) -> "InferenceSession":
    import onnxruntime  # a debate without SACD or pruning never needs it

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Between calls its threads would spin, and take the cores from a local model or a server.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.intra_op_num_threads = _threads()
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def runs_at_once() -> int:
    """How many fill the processor. One run of a small network keeps about four cores busy."""
    return max(1, (os.cpu_count() or 1) // (_threads() or 4))


def _threads() -> int:
    """0 is every core."""
    return int(threads) if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() else 0
