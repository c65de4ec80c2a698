"""The cases, in the order in which they run."""

from ..trial import Case
from . import addresses, dns, gateway, leaks, packets, web

# The searches for leaks come last, so that they cover all that the others did.
_MODULES = (dns, web, packets, addresses, gateway, leaks)

CASES = [value for module in _MODULES for value in vars(module).values() if isinstance(value, Case)]
