"""What a user of E2B's Python SDK does. It knows of the server only through the environment."""

import time
from urllib.request import Request, urlopen

from e2b import CommandExitException, FilesystemEventType, NotFoundException, PtySize, Sandbox

BYTES = bytes(range(256)) * 4096


def error_of(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return error
    return None


def commands(sandbox):
    heard = []
    script = "echo $GREETING $NAME $PWD; echo oh >&2"
    result = sandbox.commands.run(script, envs={"NAME": "wörld"}, cwd="/tmp", on_stdout=heard.append)
    assert (result.stdout, result.stderr) == ("hello wörld /tmp\n", "oh\n"), result
    assert "".join(heard) == result.stdout
    failure = error_of(sandbox.commands.run, "exit 3")
    assert isinstance(failure, CommandExitException) and failure.exit_code == 3, failure


def stdin(sandbox):
    command = sandbox.commands.run("cat", background=True, stdin=True)
    sandbox.commands.send_stdin(command.pid, "typed\n")
    sandbox.commands.close_stdin(command.pid)
    assert command.wait().stdout == "typed\n"


def terminal(sandbox):
    screen = bytearray()
    shell = sandbox.pty.create(PtySize(rows=24, cols=80))
    sandbox.pty.resize(shell.pid, PtySize(rows=31, cols=97))
    sandbox.pty.send_stdin(shell.pid, b"stty size; exit\n")
    shell.wait(on_pty=screen.extend)
    assert b"31 97" in screen, screen


def files(sandbox):
    assert sandbox.files.write("work/a b.bin", BYTES).path == "/home/user/work/a b.bin"
    sandbox.files.rename("work/a b.bin", "work/c.bin")
    assert sandbox.files.read("work/c.bin", format="bytes") == BYTES
    assert [(entry.name, entry.size) for entry in sandbox.files.list("work")] == [("c.bin", len(BYTES))]
    sandbox.files.remove("work/c.bin")
    assert isinstance(error_of(sandbox.files.read, "work/c.bin"), NotFoundException)


def watch(sandbox):
    watcher = sandbox.files.watch_dir("work")
    sandbox.files.make_dir("work/new")
    while not (events := watcher.get_new_events()):
        time.sleep(0.05)
    watcher.stop()
    assert (events[0].name, events[0].type) == ("new", FilesystemEventType.CREATE), events


def signed_urls(sandbox):
    url = sandbox.upload_url("signed", use_signature_expiration=600)
    urlopen(Request(url, b"by link", {"Content-Type": "application/octet-stream"})).close()
    url = sandbox.download_url("signed", use_signature_expiration=600)
    assert urlopen(url).read() == b"by link"
    assert error_of(urlopen, url.replace("path=signed", "path=.profile")).code in (401, 502)


def pause_and_connect(sandbox):
    sleeper = sandbox.commands.run("sleep 600", background=True, timeout=0)
    sleeper.disconnect()
    sandbox.pause()
    assert sandbox.get_info().state == "paused" and not sandbox.is_running()
    again = Sandbox.connect(sandbox.sandbox_id)
    assert again.files.read("signed") == "by link"
    assert [process.pid for process in again.commands.list()] == [sleeper.pid]
    assert sandbox.commands.kill(sleeper.pid)


sandbox = Sandbox.create(envs={"GREETING": "hello"}, metadata={"by": "a scenario"})
try:
    assert sandbox.get_info().metadata == {"by": "a scenario"}
    for step in (commands, stdin, terminal, files, watch, signed_urls, pause_and_connect):
        step(sandbox)
finally:
    killed = sandbox.kill()
assert killed and not sandbox.is_running() and not sandbox.kill()
print("done")
