"""Uses E2B's code interpreter SDK for Python as its users do. The argument names the scenario."""

import base64
import contextlib
import sys

import e2b
from e2b_code_interpreter import Sandbox

PATIENCE = 200


def new_sandbox(**options):
    return Sandbox.create(timeout=600, **options)


def run(sandbox, code, **options):
    execution = sandbox.run_code(code, **{"timeout": PATIENCE, **options})
    assert execution.error is None, execution
    return execution


def printed(sandbox, code, **options):
    return "".join(run(sandbox, code, **options).logs.stdout).strip()


def failure(kind, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except kind as error:
        return str(error)
    raise AssertionError(f"there was no {kind.__name__}")


def first_use():
    message = failure(e2b.exceptions.ServiceBusyException, new_sandbox)
    assert "being built" in message and "airlock setup --template code-interpreter-v1" in message, message


def features():
    most = {f"LONG{number}": "é" * 4000 for number in range(8)}
    with new_sandbox(envs={"GREETING": "hello", **most}) as sandbox:
        first = run(
            sandbox, "import sys; {'pandas', 'matplotlib.pyplot'} <= {*sys.modules}, 'pd' in dir(), Out"
        )
        assert (first.text, first.execution_count) == ("(True, False, {})", 1), first
        assert (
            run(sandbox, "import os; os.environ['GREETING'], len(os.environ['LONG7'])").text
            == "('hello', 4000)"
        )
        assert (
            printed(sandbox, "echo $GREETING $PWD", language="bash", envs={"GREETING": "hi"})
            == "hi /home/user"
        )

        lines = []
        run(sandbox, "open('made', 'w').write('by code'); print('é')", on_stdout=lines.append)
        assert [line.line for line in lines] == ["é\n"]
        assert sandbox.commands.run("echo ' and more' >>made; cat made").stdout == "by code and more\n"

        code = "import pandas as pd; frame = pd.DataFrame({'a': [1, 2]}, ['x', 'y']); frame.plot.bar(); frame"
        table, figure = run(sandbox, code).results
        assert table.data == {"a": [1, 2]} and table.is_main_result
        assert base64.b64decode(figure.png).startswith(b"\x89PNG")
        assert [(bar.label, bar.value) for bar in figure.chart.elements] == [("x", 1), ("y", 2)]
        assert sandbox.run_code("missing").error.name == "NameError"

        failure(e2b.TimeoutException, sandbox.run_code, "while True: pass", timeout=2)
        assert run(sandbox, "len(frame)").text == "2"
        assert "'r' is not supported" in failure(e2b.SandboxException, sandbox.run_code, "1", language="r")

        context = sandbox.create_code_context(cwd="/root")
        assert (
            run(sandbox, "import os; os.getcwd(), 'frame' in dir()", context=context).text
            == "('/root', False)"
        )
        assert context.id in [each.id for each in sandbox.list_code_contexts()]
        sandbox.remove_code_context(context)
        failure(e2b.NotFoundException, sandbox.run_code, "1", context=context)

        died = sandbox.run_code("hoard = []\nwhile True: hoard.append(b'a' * 2**26)", timeout=PATIENCE).error
        assert died.name == "KernelDied" and "memory" in died.value, died
        assert run(sandbox, "1 + 1").text == "2"

        sandbox.commands.run("pkill -9 -f 'interpreter[.]service'", user="root")
        sandbox.commands.run(
            "curl -fs --retry 200 --retry-delay 1 --retry-all-errors localhost:49999/health", timeout=PATIENCE
        )
        assert printed(sandbox, "!echo $GREETING") == "hello"


def generators():
    def draws(sandbox):
        python = printed(sandbox, "import random, numpy; print(random.random(), numpy.random.rand())")
        return [*python.split(), run(sandbox, "Math.random()", language="js").text]

    with contextlib.ExitStack() as held:
        first, second = (held.enter_context(new_sandbox()) for _ in range(2))
        numbers = draws(first) + draws(second)
        for child in first.fork(count=2):
            numbers += draws(held.enter_context(child))
        numbers += draws(first)
        assert len(set(numbers)) == 15, numbers

        seed = "random.seed(1); numpy.random.seed(1)"
        run(second, seed)
        seeded = draws(second)[:2]
        run(second, seed)
        second.pause()
        assert draws(second.connect())[:2] == seeded


def installing(package, pinned_url):
    network = {"allow_out": ["pypi.org", "files.pythonhosted.org"], "deny_out": [e2b.ALL_TRAFFIC]}
    with new_sandbox(network=network) as sandbox:
        said = printed(sandbox, f"!pip install {package}")
        assert "Successfully installed" in said, said
        assert printed(sandbox, f"import importlib.metadata as m; print(m.version('{package}'))") == "1"
        output = sandbox.commands.run(
            f"pip install --force-reinstall --no-deps {pinned_url}", timeout=PATIENCE
        )
        assert "Successfully uninstalled" in output.stdout and not output.stderr, output


globals()[sys.argv[1]](*sys.argv[2:])
print("done")
