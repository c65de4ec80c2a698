"""What the client's archives and words become in a guest. Unit tests have the rules of the file itself."""

import os
import tarfile
import time

DOCKERFILE = r"""
FROM e2bdev/base AS first
ARG NAME=notes.tar.gz
ENV PATH=/made/bin:$PATH
RUN <<EOF
#!/usr/bin/env python3
import os
open("/ran", "w").write(f"{os.getuid()} {os.getcwd()}")
EOF

FROM first
WORKDIR /made
ADD $NAME ${NAME%%.*}/
COPY current none* arr[[]0].txt ./
COPY --chmod=755 <<-EOF bin/show
	#!/bin/sh
	echo $NAME "\$1"
	EOF
"""


def test_here_documents_archives_links_and_variables_mean_what_they_do_to_docker(server, tmp_path):
    (tmp_path / "Dockerfile").write_text(DOCKERFILE)
    (tmp_path / "arr[0].txt").write_text("zero")
    (tmp_path / "v2").mkdir()
    (tmp_path / "v2/é").write_text("two")
    (tmp_path / "v2/link").symlink_to("/etc/passwd")
    (tmp_path / "current").symlink_to("v2")
    os.utime(tmp_path / "v2/é", (1_000_000_000, 1_000_000_000))
    with tarfile.open(tmp_path / "notes.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "v2/é", "inner")

    began = time.time()
    built = server.cli("template", "build", "-t", "as-docker", tmp_path)
    assert built.returncode == 0, built.stderr
    with server.create(template="as-docker") as sandbox:
        assert sandbox.check("cat /ran") == "0 /"
        assert sandbox.check(["show", "it"]) == "notes.tar.gz it"
        assert sandbox.check("cat notes/inner é arr*; readlink link") == "twotwozero/etc/passwd"
        unpacked, copied = map(int, sandbox.check("stat -c %Y notes/inner é").split())
        assert unpacked == 1_000_000_000 and copied > began - 3600
    assert server.cli("template", "rm", "as-docker").returncode == 0
