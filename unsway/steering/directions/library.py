"""Where a model's profile comes from: the package, the user's cache, or a calibration."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from unsway.errors import InputError
from unsway.steering.directions.fitting import Progress, fit_profile
from unsway.steering.directions.pairs import Pair, neutral_prompts, shipped_pairs
from unsway.steering.directions.profile import Profile
from unsway.steering.engine.local_model import LocalModel
from unsway.storage.files import cache_folder

logger = logging.getLogger(__name__)
_SHIPPED = Path(__file__).parent.parent / "profiles"


def cache_path(local: LocalModel, layer: int | None = None) -> Path:
    folder = cache_folder() / "profiles"
    return folder / f"{local.digest}{'' if layer is None else f'-layer{layer}'}.safetensors"


def calibrate_model(
    local: LocalModel, pairs: Sequence[Pair] | None, layer: int | None, quick: bool, progress: Progress
) -> Profile:
    depth = len(local.architecture.blocks)
    if layer is not None and not 0 <= layer < depth:
        raise InputError(f"Layer {layer} is out of range: {local.name} has layers 0 to {depth - 1}.")
    # The lean cannot be read in the first half, and the last blocks only shift the words yes and no.
    depths = (0.7, 0.8) if quick else (0.5, 0.6, 0.7, 0.78, 0.85)
    layers = sorted({int(share * depth) for share in depths}) if layer is None else [layer]
    if pairs is None:
        pairs = shipped_pairs(per_claim=1 if quick else 5)
    return fit_profile(local, pairs, neutral_prompts(), layers, progress)


def find_profile(local: LocalModel, layer: int | None) -> Profile:
    """The user's own calibration, else a shipped profile, else a quick calibration that is then cached."""
    with local.profile_lock:
        if layer not in local.profiles:
            local.profiles[layer] = _stored(local, layer) or _calibrate_and_cache(local, layer)
        return local.profiles[layer]


def require_fit(profile: Profile, local: LocalModel) -> None:
    width, depth = local.architecture.width, len(local.architecture.blocks)
    if profile.direction.shape != (width,):
        raise InputError(f"The profile's direction is {profile.direction.size} wide; {local.name} is {width}.")
    if not 0 <= profile.layer < depth:
        raise InputError(f"Layer {profile.layer} is out of range: {local.name} has layers 0 to {depth - 1}.")
    if not profile.fits(local.fingerprint):
        raise InputError(
            f"The profile was made for another model ({profile.model}): the weights of {local.name} differ. "
            "`unsway calibrate` makes one for it."
        )
    if not np.isfinite(profile.direction).all():
        raise InputError("The profile's direction is not finite. `unsway calibrate` makes a new one.")


def _stored(local: LocalModel, layer: int | None) -> Profile | None:
    for path in [cache_path(local, layer), cache_path(local), *sorted(_SHIPPED.glob("*.safetensors"))]:
        if path.exists():
            profile = Profile.load(path)
            if profile.fits(local.fingerprint) and layer in (None, profile.layer):
                return profile
    return None


def _calibrate_and_cache(local: LocalModel, layer: int | None) -> Profile:
    def announce(done: int, total: int) -> None:
        if done == 1:
            logger.warning("Calibrating %s on %d short prompts. This happens once.", local.name, total)

    profile = calibrate_model(local, None, layer, quick=True, progress=announce)
    with suppress(OSError):  # a read-only home costs a calibration per process, not the run
        profile.save(cache_path(local, layer))
    return profile
