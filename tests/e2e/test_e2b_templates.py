"""E2B's template API, through its Python SDK."""

import pytest
from e2b import BuildException, Sandbox, SandboxException, Template, TemplateException, wait_for_port

pytestmark = pytest.mark.usefixtures("e2b")

NAME = "e2b-site"


def recipe(context):
    return (
        Template(file_context_path=context)
        .from_base_image()
        .copy("site", "/srv/site")
        .copy("tool", "/opt/bin/tool", user="root", mode=0o755)
        .set_envs({"PATH": "/opt/bin:$PATH", "LITERAL": "$(date)"})
        .run_cmd('tool >/srv/site/made; echo "as $(whoami) in $PWD"')
        .set_user("app")
        .set_workdir("/srv/app")
        .set_start_cmd("python3 -m http.server 8000 -d /srv/site", wait_for_port(8000))
    )


def build(template, name):
    lines = []
    return Template.build(template, name, on_build_logs=lambda entry: lines.append(entry.message)), lines


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    folder = tmp_path_factory.mktemp("context")
    (folder / "site").mkdir()
    (folder / "site/index.html").write_text("hello")
    (folder / "tool").write_text("#!/bin/sh\necho from the tool\n")
    return folder


@pytest.fixture(scope="module")
def built(e2b, context):
    yield build(recipe(context), NAME)
    assert Template.delete(NAME)
    assert not Template.exists(NAME)


def test_a_sandbox_begins_with_the_files_the_defaults_and_the_service(built):
    assert "as user in /home/user" in built[1]
    with Sandbox.create(NAME) as sandbox:
        assert sandbox.get_info().template_id == built[0].template_id
        said = sandbox.commands.run('curl -fs localhost:8000/{,made}; tool; echo "$(whoami) $PWD $LITERAL"')
        assert said.stdout == "hellofrom the tool\nfrom the tool\napp /srv/app $(date)\n"
        assert sandbox.commands.run("sudo whoami").stdout == "root\n"
        assert sandbox.files.write("note", "a").path == "/home/app/note"
        [service] = sandbox.commands.list()
        assert "http.server" in service.args[-1]
        assert sandbox.commands.kill(service.pid)


def test_a_second_build_runs_nothing_and_tags_move(built, context):
    again, lines = build(recipe(context), f"{NAME}:v2")
    assert "Cached" in lines
    assert "as user in /home/user" not in lines

    Template.assign_tags(f"{NAME}:v2", ["latest", "gone"])
    Template.remove_tags(NAME, "gone")
    with pytest.raises(TemplateException, match="default"):
        Template.remove_tags(NAME, "default")
    tags = {tag.tag: tag.build_id for tag in Template.get_tags(NAME)}
    assert tags == {"default": built[0].build_id, "v2": again.build_id, "latest": again.build_id}

    assert Template.get_info(NAME).default_build.build_id == built[0].build_id
    assert NAME in [each.template_id for each in Template.list().next_items()]
    assert [each.build_id for each in Template.list_builds(NAME, tags=["v2"]).next_items()] == [
        again.build_id
    ]
    Sandbox.create(f"{NAME}:{again.build_id}").kill()
    with pytest.raises(SandboxException, match="404"):
        Sandbox.create(f"{NAME}:gone")


def test_a_failing_step_is_named_and_leaves_the_tag(built):
    failing = Template().from_base_image().set_envs({"A": "b"}).run_cmd("echo no $A >&2; exit 3")
    for name, status in ((f"{NAME}:trial", "ready"), (NAME, "error")):
        with pytest.raises(BuildException, match=r"step 2 \(RUN echo no .*\): exit status 3: no b"):
            build(failing, name)
        info = Template.get_info(NAME)
        assert (info.build_status, info.default_build.build_id) == (status, built[0].build_id)
