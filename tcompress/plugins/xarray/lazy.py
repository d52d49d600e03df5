"""Encoding xarray's variables on a Dask cluster."""

import sys
from typing import Any

from tcompress.base.boxes import Shape
from tcompress.pipeline.executor import Blocks
from tcompress.sources.formats.xarray.objects import Lazy
from tcompress.spec.settings import Settings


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
