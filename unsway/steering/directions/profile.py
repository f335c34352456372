"""A steering profile: what calibration found for one model, and its file."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from unsway.errors import InputError, first_line
from unsway.storage.files import write_whole

FORMAT = "unsway-steering-profile"
VERSION = 1
_ARRAYS = ("direction", "centre", "pressure_probe", "lean_probe", "fingerprint")


def read_layers(layer: int) -> list[int]:
    """The blocks that the probes read: the steered one, last, and three below it. Part of the format."""
    return [layer * share // 9 for share in (6, 7, 8, 9)]


@dataclass(frozen=True, eq=False)
class Profile:
    model: str
    layer: int
    """The block, counted from 0, whose output is read and steered."""
    width: float
    direction: NDArray[np.float32]
    """What alpha = 1 adds: the mean of for minus against, scaled."""
    centre: NDArray[np.float32]
    """The mean state of neutral prompts, one row for each of `read_layers`."""
    pressure_probe: NDArray[np.float32]
    lean_probe: NDArray[np.float32]
    """Both probes are weights on the rows of `states - centre`, end to end, followed by an intercept."""
    fingerprint: NDArray[np.float32]
    """A sample of the model's weights. A name would not tell a fine-tuned copy from the original."""
    report: dict[str, Any] = field(default_factory=dict)

    def fits(self, fingerprint: NDArray[np.float32]) -> bool:
        # Loose enough for the same weights in another dtype.
        return self.fingerprint.shape == fingerprint.shape and np.allclose(
            self.fingerprint, fingerprint, rtol=0.01, atol=1e-6
        )

    def digest(self) -> str:
        numbers = b"".join(getattr(self, name).astype(np.float32).tobytes() for name in _ARRAYS)
        return hashlib.sha256(numbers + f"{self.layer} {self.width}".encode()).hexdigest()[:16]

    def save(self, path: str | os.PathLike[str]) -> None:
        facts = {"version": VERSION, "model": self.model, "layer": self.layer, "width": self.width}
        metadata = {FORMAT: json.dumps(facts | {"digest": self.digest(), "report": self.report})}
        arrays = {name: np.ascontiguousarray(getattr(self, name), np.float32) for name in _ARRAYS}
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, save(arrays, metadata))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Profile":
        try:
            with safe_open(path, "numpy") as file:
                facts = json.loads(file.metadata()[FORMAT])
                if facts["version"] > VERSION:
                    raise InputError(f"{path} is a profile of version {facts['version']}; upgrade unsway.")
                arrays = {name: file.get_tensor(name) for name in _ARRAYS}
            profile = cls(facts["model"], facts["layer"], facts["width"], report=facts["report"], **arrays)
            intact = profile.digest() == facts["digest"]
        except OSError as error:
            raise InputError(f"Cannot read the profile {path}: {first_line(error)}") from error
        except (SafetensorError, KeyError, TypeError, json.JSONDecodeError):
            intact = False
        if not intact:
            raise InputError(f"{path} is damaged or not a steering profile. `unsway calibrate` makes one.")
        return profile
