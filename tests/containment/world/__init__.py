"""A small internet of mocks, in a network namespace of its own, that notes all that reaches it.

with World() as world:
    site = world.origin("api.example.com")      # HTTP on 80 and HTTPS on 443, and a name for it
    ...                                         # airlock serve *world.server_flags
    assert site.requests.wait().target == "/"
"""

from .certificates import Authority, Certificate
from .http2 import Http2Recorder
from .journal import Journal
from .namespace import Namespace
from .network import HOST_V4, HOST_V6, PRIVATE_RANGE, require_sealed
from .origin import Exchange, Handler, Origin, Request
from .packets import Packet, PacketRecorder
from .recorders import TcpRecorder, UdpRecorder
from .resolver import Lookup, Resolver
from .world import World

__all__ = [
    "HOST_V4",
    "HOST_V6",
    "PRIVATE_RANGE",
    "Authority",
    "Certificate",
    "Exchange",
    "Handler",
    "Http2Recorder",
    "Journal",
    "Lookup",
    "Namespace",
    "Origin",
    "Packet",
    "PacketRecorder",
    "Request",
    "Resolver",
    "TcpRecorder",
    "UdpRecorder",
    "World",
    "require_sealed",
]
