"""Code that runs before the user's, so that the user's is quick."""

import asyncio

from .context import Client, Context, Execution
from .events import Event

# Once, before the template is captured: it loads the fonts, and what else is loaded at its first use.
_WARM_UP = """
import matplotlib.pyplot as plt, pandas as pd
frame = pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]})
display(frame)
frame.plot(title="title")
plt.show()
1 / 0
"""

# In each VM that waits in the pool: it maps the pages, and an emulator translates the code.
_USUAL = "import pandas, numpy, matplotlib.pyplot\nprint(end='.')\n1 + 1"


class _Nobody:
    def __init__(self) -> None:
        self.gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.errors: list[Event] = []

    async def send(self, event: Event) -> None:
        if event["type"] == "error":
            self.errors.append(event)


async def warm_up(context: Context) -> list[Event]:
    """Gives the errors that were not meant."""
    nobody = _Nobody()
    await context.execute(Execution(_WARM_UP, {}, is_rehearsal=True), nobody)
    return [error for error in nobody.errors if error["name"] != "ZeroDivisionError"]


async def rehearse(context: Context, sandbox_variables: dict[str, str], client: Client) -> None:
    await context.execute(Execution(_USUAL, sandbox_variables, is_rehearsal=True), client)
