"""The networks of a pyramid's passes, as they are stored."""

from tcompress.codec import wire
from tcompress.codec.models import network
from tcompress.codec.models.network import GROUP, MOST_UNITS, Network
from tcompress.codec.models.pyramid.refining import ALL_INPUTS, FEW_INPUTS

Networks = dict[int, Network]  # by the number of the pass, ascending


def to_bytes(networks: Networks) -> bytes:
    parts = (
        wire.counts(number, each.inputs == ALL_INPUTS, each.units // GROUP) + network.to_bytes(each)
        for number, each in networks.items()
    )
    return wire.counts(len(networks)) + b"".join(parts)


def from_bytes(reader: wire.Reader, passes: int) -> Networks:
    networks: Networks = {}
    for _ in range(reader.count(passes, "count of networks")):
        number = reader.count(passes - 1, "pass of a network", least=max(networks, default=-1) + 1)
        inputs = ALL_INPUTS if reader.count(1, "network") else FEW_INPUTS
        units = GROUP * reader.count(MOST_UNITS // GROUP, "network", least=1)
        networks[number] = network.from_bytes(reader, inputs, units)
    return networks
