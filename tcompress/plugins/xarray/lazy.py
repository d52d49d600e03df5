"""xarray's variables as sources for the encoder, on this machine or on a Dask cluster."""

import sys
from typing import Any

import numpy as np
import xarray as xr

from tcompress.base.arrays import storable
from tcompress.base.boxes import Shape
from tcompress.pipeline.executor import Blocks
from tcompress.spec.settings import Settings


class Lazy:
    """A variable that is read a box at a time."""

    def __init__(self, variable: xr.Variable) -> None:
        self.variable, self.shape, self.dtype = variable, variable.shape, storable(variable.dtype)

    def __getitem__(self, box: Any) -> np.ndarray:
        return np.asarray(self.variable[box].values, self.dtype)


class OnCluster:
    """A `plugins.dask.Cluster` that is given the variables' own Dask arrays."""

    def __init__(self, cluster: Any) -> None:
        self.cluster = cluster

    @classmethod
    def current(cls) -> "OnCluster | None":
        if "distributed" not in sys.modules:
            return None
        from tcompress.plugins.dask import Cluster

        return cls(cluster) if (cluster := Cluster()).client else None

    def blocks(self, source: Any, settings: Settings, shape: Shape, tile: Shape | None = None) -> Blocks:
        return self.cluster.blocks(source.variable.data if isinstance(source, Lazy) else source, settings, shape, tile)
