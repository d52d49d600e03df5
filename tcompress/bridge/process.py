"""The start of a helper process. channel.h is the other end."""

import gc
import os
import socket


def open_channel() -> socket.socket:
    """Let go of all that was inherited from the calling program but standard input, and return that socket."""
    # An inherited descriptor would hold HDF5's lock on a file after the program has closed it.
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    # Loading numba makes many lasting objects, which the collector would walk often.
    gc.set_threshold(100_000)
    return socket.socket(fileno=0)
