"""MPI: each rank compresses its own subdomain, and rank 0 writes the compressed chunks."""

from tcompress.plugins.mpi.file import SharedFile, SharedStream, create
from tcompress.plugins.mpi.team import RankError

__all__ = ["RankError", "SharedFile", "SharedStream", "create"]
