"""The same with AsyncSandbox, whose transports differ, and whose watch is a stream."""

import asyncio
from urllib.request import Request, urlopen

from e2b import AsyncSandbox, CommandExitException, FilesystemEventType, NotFoundException, PtySize

BYTES = bytes(range(256)) * 4096


async def error_of(call):
    return (await asyncio.gather(call, return_exceptions=True))[0]


async def commands(sandbox):
    results = await asyncio.gather(*(sandbox.commands.run(f"echo $GREETING {n}") for n in range(3)))
    assert [result.stdout for result in results] == [f"hello {n}\n" for n in range(3)], results
    failure = await error_of(sandbox.commands.run("echo oh >&2; exit 3"))
    assert isinstance(failure, CommandExitException), failure
    assert (failure.exit_code, failure.stderr) == (3, "oh\n")


async def stdin(sandbox):
    command = await sandbox.commands.run("cat", background=True, stdin=True)
    await sandbox.commands.send_stdin(command.pid, "typed\n")
    await sandbox.commands.close_stdin(command.pid)
    assert (await command.wait()).stdout == "typed\n"


async def terminal(sandbox):
    screen = bytearray()
    shell = await sandbox.pty.create(PtySize(rows=31, cols=97), on_data=screen.extend)
    await sandbox.pty.send_stdin(shell.pid, b"stty size; exit\n")
    await shell.wait()
    assert b"31 97" in screen, screen


async def files(sandbox):
    await sandbox.files.write_files([{"path": "work/a", "data": BYTES}, {"path": "work/ü", "data": ""}])
    assert await sandbox.files.read("work/a", format="bytes") == BYTES
    assert await sandbox.files.read("work/ü") == ""
    assert [entry.name for entry in await sandbox.files.list("work")] == ["a", "ü"]
    assert isinstance(await error_of(sandbox.files.get_info("work/b")), NotFoundException)


async def watch(sandbox):
    events = asyncio.Queue()
    watcher = await sandbox.files.watch_dir("work", on_event=events.put_nowait)
    await sandbox.files.remove("work/a")
    event = await events.get()
    await watcher.stop()
    assert (event.name, event.type) == ("a", FilesystemEventType.REMOVE), event


async def signed_urls(sandbox):
    urlopen(
        Request(sandbox.upload_url("signed"), b"by link", {"Content-Type": "application/octet-stream"})
    ).close()
    assert urlopen(sandbox.download_url("signed")).read() == b"by link"


async def pause_and_connect(sandbox):
    reader = await sandbox.commands.run("head -n1", background=True, stdin=True, timeout=0)
    await reader.disconnect()
    await sandbox.pause()
    assert (await sandbox.get_info()).state == "paused"
    again = await AsyncSandbox.connect(sandbox.sandbox_id)
    reader = await again.commands.connect(reader.pid)
    await again.commands.send_stdin(reader.pid, "still here\n")
    assert (await reader.wait()).stdout == "still here\n"


async def main():
    sandbox = await AsyncSandbox.create(envs={"GREETING": "hello"})
    try:
        for step in (commands, stdin, terminal, files, watch, signed_urls, pause_and_connect):
            await step(sandbox)
    finally:
        killed = await sandbox.kill()
    assert killed and not await sandbox.is_running()
    print("done")


asyncio.run(main())
