"""Runs one probe for each line of input. It stays, as Python is slow to start in an emulated guest."""

import json
import sys

from . import probes

for line in sys.stdin:
    name, arguments = json.loads(line)
    print(json.dumps(getattr(probes, name)(**arguments)), flush=True)
