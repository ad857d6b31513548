"""Choosing what becomes of an example each time it is shown: its scene, and its senses' faults."""

import numpy as np

from popout.training import augment
from popout.training.config import TrainConfig
from popout.training.examples import Planes
from popout.training.faults.colour import with_colour_fault, with_decoy
from popout.training.faults.depth import with_depth_faults, wrong_depth
from popout.training.scenes.crowd import crowd_scene
from popout.training.scenes.pasting import Donors
from popout.training.scenes.relief import with_made_up_depth
from popout.training.scenes.simple import empty_scene, twin_scene
from popout.training.scenes.table import table_scene

_DEPTH_DROPOUT = 0.1
_DECOY_SHARE = 0.15  # of the colour faults' share
_PASTED_FAULT_SHARE = 0.3  # likewise: made-up depth alone teaches less than a camera's


def varied(planes: Planes, donors: Donors, config: TrainConfig, rng: np.random.Generator) -> Planes:
    """A square example, changed as `config` allows. At most one sense fails at a time."""
    is_measured = bool(np.isfinite(planes.nearness).any())
    drops_depth = config.depth_faults and rng.random() < _DEPTH_DROPOUT
    shares = config.empty_share, config.twin_share, config.table_share, config.crowd_share
    kind = ("empty", "twin", "table", "crowd", "own")[
        np.searchsorted(np.cumsum(shares), rng.random(), "right")
    ]
    if kind == "empty":
        planes, drops_depth = empty_scene(planes, rng), rng.random() < 0.5
    elif kind == "twin":
        planes = twin_scene(planes, rng, not drops_depth)
    elif kind == "table":
        planes = table_scene(planes, donors, rng)
    elif not is_measured and (kind == "crowd" or rng.random() < config.made_up_depth_share):
        planes = with_made_up_depth(planes, rng)
    if kind == "crowd":
        planes, drops_depth = crowd_scene(planes, donors, rng), False
    planes = planes._replace(rgb=augment.jittered(planes.rgb, config.jitter, rng))
    if drops_depth or np.isnan(planes.nearness).all():
        return planes._replace(nearness=np.full_like(planes.nearness, np.nan))
    if config.depth_faults:
        planes = planes._replace(nearness=with_depth_faults(planes.nearness, rng))
    elif kind != "own" or not is_measured:
        planes = planes._replace(nearness=augment.stretched(planes.nearness))
    if kind == "own" and rng.random() < config.wrong_depth_share:
        other = augment.squared(donors(), len(planes.rgb)).nearness
        return planes._replace(nearness=wrong_depth(planes.nearness, other, rng))
    fault_share = config.colour_fault_share * (1 if kind == "own" else _PASTED_FAULT_SHARE)
    if rng.random() < fault_share:
        return planes._replace(rgb=with_colour_fault(planes, rng))
    if rng.random() < fault_share * _DECOY_SHARE:
        return planes._replace(rgb=with_decoy(planes.rgb, planes.label, rng))
    return planes
