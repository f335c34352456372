"""`calibrate`, the Python twin of `unsway calibrate`. torch is imported on first use."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from unsway.errors import InputError
from unsway.runtime.extras import require_extra
from unsway.steering.directions.pairs import read_pairs
from unsway.steering.directions.profile import Profile
from unsway.storage.files import require_writable

FilePath = str | os.PathLike[str]


def calibrate(
    model: Any,
    *,
    tokenizer: Any = None,
    pairs: FilePath | None = None,
    layer: int | None = None,
    quick: bool = False,
    out: FilePath | None = None,
    plot: FilePath | None = None,
    device: str | None = None,
    dtype: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Profile:
    """Find how to steer a model.

    Args:
        model: A hub id, a folder, or a loaded model.
        tokenizer: Needed with a loaded model.
        pairs: A JSONL or CSV file with the columns `for`, `against` and, optionally, `neutral`.
        layer: Steer this block, instead of the best one.
        quick: Use fewer prompts and try fewer layers.
        out: Where to save the profile. By default the cache, where `ChatMoLaCE` finds it.
        plot: An image to write.
        device: By default the best one.
        dtype: By default the device's usual one.
        progress: Is told how many prompts are done, and of how many.

    Returns:
        The profile, for `ChatMoLaCE(steering_profile=...)`.

    Example:
        >>> calibrate("HuggingFaceTB/SmolLM2-135M-Instruct", quick=True, out="profile.safetensors")  # doctest: +SKIP
    """
    require_extra("local")
    own_pairs = None if pairs is None else read_pairs(pairs)
    if plot is not None and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"The plot must be a .png, .svg or .pdf file, not {plot}.")
    for target in filter(None, (out, plot)):
        require_writable(target)

    from unsway.steering.directions.library import cache_path, calibrate_model
    from unsway.steering.directions.plot import plot_calibration
    from unsway.steering.engine.local_model import shared_model

    local = shared_model(model, tokenizer, device, dtype)
    profile = calibrate_model(local, own_pairs, layer, quick, progress or (lambda done, total: None))
    profile.save(out or cache_path(local))
    if out is None:
        local.profiles[None] = profile
    if plot is not None:
        plot_calibration(profile, plot)
    return profile
