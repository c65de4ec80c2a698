"""What the service asks of a kernel."""

from typing import TypedDict

# The key of a Jupyter request's metadata that has the Setting.
SETTING_KEY = "airlock"
# Two formats of a result that Jupyter has no name for.
DATA_TYPE = "application/vnd.airlock.data+json"
CHART_TYPE = "application/vnd.airlock.chart+json"


class Setting(TypedDict):
    """What to do around one piece of code."""

    lasting: dict[str, str | None]  # Variables to set beforehand. None unsets one.
    passing: dict[str, str]  # Variables to set likewise, and to put back afterwards.
    reseed: bool  # This kernel is in a new sandbox, and others have its generators' state.
    forget: bool  # Afterwards, be as if no code had ever run. Only Python does.
