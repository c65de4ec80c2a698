"""Makes the values of NumPy and pandas fit for JSON."""

import datetime
import math
import sys


def plain(value: object) -> object:
    """JSON has no NaN and no infinity, so they are null. What it has no type for is text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    numpy = sys.modules["numpy"]
    if isinstance(value, numpy.floating):
        return plain(float(value))
    if isinstance(value, numpy.ndarray | numpy.integer | numpy.bool_):
        return plain(value.tolist())
    return str(value)
