"""The code interpreter's contexts and routes, with no VM."""

import functools
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import wait_until
from interpreter_native import Execution, needs_node

pytest_plugins = ["interpreter_native"]

JS = pytest.param("js", marks=needs_node)
LANGUAGES = ["python", "bash", JS]
SET = {"python": "x = 41", "bash": "x=41", "js": "let x = 41"}
SHOW = {
    "python": "print(globals().get('x', 'none'))",
    "bash": "echo ${x-none}",
    "js": "console.log(typeof x === 'undefined' ? 'none' : `${x}`)",
}
SHOW_VARIABLE = {
    "python": "import os; print(os.environ.get('A', 'unset'))",
    "bash": "printenv A || echo unset",
    "js": "console.log(process.env.A ?? 'unset')",
}
SET_VARIABLE = {"python": "os.environ['A'] = 'own'", "bash": "export A=own", "js": "process.env.A = 'own'"}
SHOW_PID = {
    "python": "import os; print(os.getpid())",
    "bash": "echo $PPID",
    "js": "console.log(`${process.pid}`)",
}


@pytest.fixture
def new_context(service):
    """Gives a function that runs code in a new context, whose id is its `keywords["context_id"]`."""
    made = []

    def make(language="python", **fields):
        made.append(service.create(language=language, **fields))
        return functools.partial(service.run, context_id=made[-1])

    yield make
    for context in made:
        service.http.delete(f"/contexts/{context}")


def until_printed(events):
    return next(event for event in events if event["type"] == "stdout")


def test_a_rehearsal_leaves_no_trace_and_spares_a_context_that_was_used(service, new_context):
    look = "print(dir(), In, Out, repr(_), [name for name in dir(__import__('sys')) if 'last_' in name])"
    default = service.http.get("/contexts").json()[0]
    service.http.post(f"/contexts/{default['id']}/restart").raise_for_status()
    assert service.run("", path="/execute/rehearsal").text == "2"
    first = service.run(look)
    assert first.of("number_of_executions")[0]["execution_count"] == 1
    assert first.printed() == new_context()(look).printed()

    service.run("kept = 1")
    assert service.run("", path="/execute/rehearsal").events == []
    assert service.run("kept").text == "1"


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_context_keeps_its_own_state_until_it_is_restarted_or_removed(service, new_context, language):
    run, other = new_context(language), new_context(language)
    path = f"/contexts/{run.keywords['context_id']}"
    run(SET[language])
    second = run(SHOW[language])
    assert (second.printed(), other(SHOW[language]).printed()) == ("41\n", "none\n")
    assert second.events[0] == {"type": "number_of_executions", "execution_count": 2}

    assert service.http.post(f"{path}/restart").status_code == 200
    anew = run(SHOW[language])
    assert (anew.printed(), anew.printed("stderr"), anew.events[0]["execution_count"]) == ("none\n", "", 1)

    process = Path("/proc", run(SHOW_PID[language]).printed().strip())
    assert service.http.delete(path).status_code == 200
    wait_until(lambda: not process.exists(), "the kernel has ended")
    assert service.http.post("/execute", json={"code": "", **run.keywords}).status_code == 404
    assert service.http.delete(path).status_code == 404


@pytest.mark.parametrize("language", LANGUAGES)
def test_variables_of_the_sandbox_last_and_those_of_an_execution_do_not(new_context, language):
    run = new_context(language)

    def seen(sandbox_variables, **fields):
        return run(SHOW_VARIABLE[language], sandbox_variables=sandbox_variables, **fields).printed()[:-1]

    awkward = "a 'b' \"c\" $d `e` \\ \t=é\nf"
    assert seen({}, env_vars={"A": awkward}) == awkward
    assert seen({}) == "unset"
    assert seen({"A": awkward}) == awkward
    assert seen({"A": awkward}, env_vars={"A": "once", "not-a-name": "x"}) == "once"
    assert seen(None) == awkward
    run(SET_VARIABLE[language])
    assert seen({"A": awkward}) == "own"
    assert seen({}) == "unset"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "print('go', flush=True); import time; time.sleep(9999)"),
        ("python", "print('go', flush=True); import asyncio; await asyncio.sleep(9999)"),
        ("python", "import asyncio; await asyncio.sleep(0); print('go', flush=True)\nwhile 1: pass"),
        ("python", "!echo go; sleep 9999"),
        ("python", "try:\n print('go', flush=True)\n while 1: pass\nexcept BaseException:\n while 1: pass"),
        ("bash", "echo go; sleep 9999; x=0"),
        ("bash", "echo go; while true; do :; done"),
        *(
            pytest.param("js", code, marks=needs_node)
            for code in (
                "console.log('go'); while (true);",
                "console.log('go'); await new Promise(() => {})",
                "await new Promise((go) => setTimeout(go, 1)); console.log('go'); while (true);",
                "require('child_process').execSync('echo go; sleep 9999', {stdio: 'inherit'})",
            )
        ),
    ],
)
def test_hanging_up_interrupts_the_code_and_keeps_the_context(service, new_context, language, code):
    run = new_context(language)
    run(SET[language])
    with service.stream(code, env_vars={"A": "once"}, **run.keywords) as events:
        until_printed(events)
    assert run(SHOW[language]).printed() == "41\n"
    assert run(SHOW_VARIABLE[language]).printed() == "unset\n"


def test_executions_take_turns_and_one_that_was_given_up_neither_runs_nor_interrupts(service, new_context):
    run, gate = new_context(), service.home / "gate"
    os.mkfifo(gate)
    with service.stream("print(flush=True); x = open('gate').read()", **run.keywords) as first:
        until_printed(first)
        with service.stream("x = 'given up'", **run.keywords) as second:
            assert next(second) == {"type": "keepalive"}
        with service.stream("x", **run.keywords) as third:
            gate.write_text("first")
            assert Execution(list(third)).text == "first"
        assert Execution(list(first)).of("error") == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_kernel_that_dies_says_so_and_comes_back(new_context, language):
    run = new_context(language)
    die = {"python": "import os; os._exit(3)", "bash": "kill -9 $PPID; sleep 9", "js": "process.exit(3)"}
    run(SET[language])
    error = run(die[language]).error
    assert error["name"] == "KernelDied"
    assert ("was killed" if language == "bash" else "exited with status 3") in error["value"]
    again = run(SHOW[language])
    assert (again.printed(), again.printed("stderr")) == ("none\n", "")

    pid = int(run(SHOW_PID[language]).printed())
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{pid}").exists(), "it has died")
    late = run(SHOW[language])
    assert "was killed" in (late.printed("stderr") or late.error["value"])
    assert run(SHOW[language]).printed() == "none\n"


@pytest.mark.parametrize(
    ("method", "verb", "word"), [("POST", "/restart", "restarted"), ("DELETE", "", "removed")]
)
def test_code_that_cannot_be_interrupted_ends_with_its_kernel(service, new_context, method, verb, word):
    context = new_context().keywords["context_id"]
    code = "import signal; signal.signal(2, signal.SIG_IGN); print(flush=True); signal.pause()"
    with service.stream(code, context_id=context) as events:
        until_printed(events)
        assert service.http.request(method, f"/contexts/{context}{verb}").status_code == 200
        assert word in Execution(list(events)).error["value"]


@pytest.mark.parametrize(
    ("language", "seed", "draw"),
    [
        ("python", "import random; random.seed(1)", "print(random.random())"),
        ("python", "import numpy; numpy.random.seed(1)", "print(numpy.random.rand())"),
        ("bash", "RANDOM=1", "echo $RANDOM $RANDOM $RANDOM"),
        pytest.param("js", "Math.random = () => 0.5", "console.log(Math.random())", marks=needs_node),
    ],
)
def test_a_seed_lasts_until_the_host_name_changes(service, new_context, language, seed, draw):
    run = new_context(language)
    seeded = run(f"{seed}; {draw}").printed()
    run(seed)
    assert run(draw).printed() == seeded
    run(seed)
    service.run("import socket, uuid; socket.sethostname(uuid.uuid4().hex)")
    assert run(draw).printed() not in (seeded, "")


def test_new_kernels_have_the_libraries_loaded_and_generators_of_their_own(new_context):
    code = "from sys import modules as m; print(m['numpy.random'].rand(), {'pandas', 'PIL.Image'} <= {*m})"
    first, second = (new_context()(code).printed().split() for _ in range(2))
    assert first[0] != second[0] and first[1] == "True"


def test_a_kernel_that_starts_after_an_install_imports_the_libraries_anew(service, new_context):
    code = "import os, pandas; (os.getppid(), id(pandas))"
    before = new_context()(code).text.split()[1]
    assert new_context()(code).text.split()[1] == before
    site = Path(service.run("import site; site.getusersitepackages()").text)
    (site / "new-1.dist-info").mkdir(parents=True)
    assert new_context()(code).text.split()[1] != before


def test_a_kernel_starts_though_it_overlooks_the_first_subscription(service, new_context):
    """As on a busy machine, when the subscription comes while the kernel is publishing its first status."""
    startup = service.home.parent / ".ipython/profile_default/startup/overlook.py"
    startup.parent.mkdir(parents=True, exist_ok=True)
    startup.write_text(
        "kernel = get_ipython().kernel\n"
        "kernel._publish_status = lambda *_: delattr(kernel, '_publish_status')\n"
        "stream = kernel.iopub_thread._xpub_stream\n"
        "stream._handle_recv = lambda: delattr(stream, '_handle_recv')\n"
        "stream._update_handler = lambda _: None\n"
    )
    try:
        run = new_context()
    finally:
        startup.unlink()
    assert run("sorted({'_handle_recv', '_update_handler'} & {*vars(stream)})").text == "['_update_handler']"


def test_no_output_is_lost_to_a_client_that_is_behind(service, new_context):
    code = "for n in range(4000): print(f'{n:9999}', flush=True)\nopen('printed', 'w').close()"
    with service.stream(code, **new_context().keywords) as events:
        assert next(events)["type"] == "number_of_executions"
        with pytest.raises(AssertionError, match="gave up"):
            wait_until((service.home / "printed").exists, "it has run ahead", deadline=5)
        assert Execution(list(events)).printed().split() == [str(n) for n in range(4000)]


def test_contexts_are_listed_and_a_default_one_comes_back(service, new_context):
    (service.home / "inner").mkdir()
    run = new_context("Bash", cwd="inner")
    *defaults, last = service.http.get("/contexts").json()
    assert last == {"id": run.keywords["context_id"], "language": "bash", "cwd": f"{service.home}/inner"}
    assert run("pwd").printed() == f"{service.home}/inner\n"
    assert {"python", "javascript"} <= {context["language"] for context in defaults}

    service.run("x = 1", language=None, context_id=None, env_vars=None)
    (python,) = (context["id"] for context in defaults if context["language"] == "python")
    service.http.delete(f"/contexts/{python}").raise_for_status()
    assert service.run("x").error["value"] == "name 'x' is not defined"


def test_there_may_be_64_contexts_and_no_more(service, new_context):
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(new_context, ["python"] * 64))
    refused = service.http.post("/contexts")
    assert (refused.status_code, refused.text) == (429, "there are 64 contexts already; remove one")


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        *(("/execute", {"code": "", "language": name}, 400, f"'{name}'") for name in ("ts", "r", "java")),
        ("/contexts", {"language": "typescript"}, 400, "'typescript' is not supported"),
        ("/contexts", {"cwd": "/missing"}, 400, "'/missing' is not a directory"),
        ("/contexts", {"cwd": "/\0"}, 400, "not a directory"),
        ("/contexts/none/restart", {}, 404, "no context 'none'"),
        ("/execute", {"code": "", "context_id": "none"}, 404, "no context 'none'"),
        ("/execute", {"code": "", "context_id": "a", "language": "python"}, 400, "not both"),
        ("/execute", {}, 400, "code is missing"),
        ("/execute", {"code": 1}, 400, "code must be a string"),
        ("/execute", [], 400, "JSON object"),
        ("/execute", b"{", 400, "not JSON"),
        ("/execute", b'{"code": "\\ud800"}', 400, "valid Unicode"),
        ("/execute", {"code": "", "env_vars": {"A": 1}}, 400, "names to strings"),
        ("/execute", {"code": "", "env_vars": {"A=": ""}}, 400, "'A='"),
        ("/other", {}, 404, "no such route"),
    ],
)
def test_bad_requests_are_refused_in_words(service, path, body, status, words):
    refused = service.http.post(path, **{"content" if isinstance(body, bytes) else "json": body})
    assert refused.status_code == status and words in refused.text


def test_the_limits_of_a_request_and_of_a_result(service):
    def status(body):
        return service.http.post("/execute", content=body).status_code

    assert [status(b'{"code": ""}'.ljust((16 << 20) + more)) for more in (0, 1)] == [200, 413]
    bodies = (b'{"cwd": "/missing"}'.ljust((64 << 10) + more) for more in (0, 1))
    assert [service.http.post("/contexts", content=body).status_code for body in bodies] == [400, 413]
    with_value = b'{"code": "", "env_vars": {"A": "%s"}}'
    assert [status(with_value % (b"a" * ((128 << 10) - less))) for less in (3, 2)] == [200, 400]
    showing = "display({'text/html': 'a' * ((64 << 20) + %d)}, raw=True)"
    assert len(service.run(showing % -100).results[0]["html"]) == (64 << 20) - 100
    assert service.run(showing % 0).error["name"] == "OutputTooLarge"


def test_python_gives_all_that_was_printed_and_plain_errors(new_context):
    run = new_context()
    assert run("import os; _ = os.system('echo child; echo aside >&2')").printed() == "child\n"
    assert run("print('é\\u2028😀')").printed() == "é\u2028😀\n"
    error = run("def f(): 1 / 0\nf()").error
    assert (error["name"], error["value"]) == ("ZeroDivisionError", "division by zero")
    assert "in f()" in error["traceback"] and "\x1b" not in error["traceback"]
    assert run("(").error["name"] == "SyntaxError"
    assert run("input()").error["name"] == "StdinNotImplementedError"


def test_python_imports_a_file_of_its_directory(service, new_context):
    (service.home / "own.py").write_text("value = 7")
    assert new_context()("import own; own.value").text == "7"


def test_bash_takes_any_script(new_context):
    run = new_context("bash")
    assert run("cat <<END\n\ta!b\nEND\nread line || echo no input").printed() == "\ta!b\nno input\n"
    assert run(f"echo {'a' * 9000} | wc -c").printed() == "9001\n"
    assert run("(exit 3)").error["value"] == "3"
    assert "unexpected" in run("if true; then").printed()
    run("exit")
    assert run("echo again").printed() == "again\n"


@needs_node
def test_javascript_is_as_in_a_console(service, new_context):
    run = new_context("javascript")
    run("const a = await Promise.resolve(1); class B {}; function c() { return 3 }")
    assert run("const a = 2; [a, B.name, c(), 4n, {d: null}]").text == "[ 2, 'B', 3, 4n, { d: null } ]"
    assert [run(code).text for code in ("'text'", "NaN", "null", "(async () => 5)()")] == [
        "text",
        "NaN",
        "null",
        "5",
    ]
    printing = run("console.log('é'); console.error('aside')")
    assert (printing.printed(), printing.printed("stderr"), printing.results) == ("é\n", "aside\n", [])
    assert len(run("console.log('é'.repeat(1e6))").printed()) == 1_000_001

    error = run("\nnull.a").error
    assert (
        error["name"] == "TypeError" and ":2:" in error["traceback"] and "kernel.js" not in error["traceback"]
    )
    assert run("(").error["name"] == "SyntaxError"
    assert run("throw 'this'").error["value"] == "this"
    stray = run("setTimeout(() => { throw Error('late') }); await new Promise((go) => setTimeout(go, 9)); a")
    assert stray.text == "2" and "late" in stray.printed("stderr")


@needs_node
def test_javascript_imports_modules(service, new_context):
    (service.home / "own.mjs").write_text("export default 1; export const two = 2")
    code = """
        // import what is needed
        import one, { two as second } from './own.mjs'
        import * as os from "node:os"; import 'fs'
        import {
          sep,
        } from 'path';
        [one, second, os.EOL, sep, require('path').sep, (await import('./own.mjs')).two, `
        import text from 'text'`.trim()].join()
    """
    assert new_context("js")(code).text == "1,2,\n,/,/,2,import text from 'text'"
