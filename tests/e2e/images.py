"""Small container images, made here: their layers, and the archives that tools would save them as.

image = busybox(user="app", env={"MODE": "test"}, workdir="/srv").plus(layer({"srv/hello": "hi"}))
image.oci_archive(), image.docker_archive(), registry.push("app:1", image)
"""

import dataclasses
import functools
import gzip
import hashlib
import io
import json
import subprocess
import tarfile
from pathlib import Path

BUSYBOX = Path("/bin/busybox")  # Of busybox-static.
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"


@dataclasses.dataclass
class Entry:
    data: bytes = b""
    mode: int = 0o644
    owner: tuple = (0, 0)
    type: bytes = tarfile.REGTYPE
    link: str = ""
    attributes: dict = dataclasses.field(default_factory=dict)


def directory(mode=0o755, **fields):
    return Entry(type=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(target):
    return Entry(type=tarfile.SYMTYPE, mode=0o777, link=target)


def hard_link(target):
    return Entry(type=tarfile.LNKTYPE, link=target)


def layer(entries):
    """A tar file of {path: text, bytes or an Entry}, the same each time. It serves as a context too."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for path, entry in entries.items():
            if not isinstance(entry, Entry):
                entry = Entry(entry.encode() if isinstance(entry, str) else entry)
            header = tarfile.TarInfo(path)
            header.type, header.mode, header.linkname = entry.type, entry.mode, entry.link
            header.size, header.mtime = len(entry.data), 1_700_000_000
            header.uid, header.gid = entry.owner
            header.pax_headers = {
                f"SCHILY.xattr.{name}": value.decode(errors="surrogateescape")
                for name, value in entry.attributes.items()
            }
            archive.addfile(header, io.BytesIO(entry.data))
    return output.getvalue()


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def describe(data, media_type, **fields):
    return {"mediaType": media_type, "digest": digest_of(data), "size": len(data), **fields}


def index_of(descriptors):
    return json.dumps({"schemaVersion": 2, "mediaType": INDEX, "manifests": descriptors}).encode()


@dataclasses.dataclass(frozen=True)
class Image:
    layers: tuple  # Not compressed.
    user: str = ""
    env: dict = dataclasses.field(default_factory=dict)  # Beside PATH, or in its place.
    workdir: str = ""
    architecture: str = "amd64"

    def plus(self, *layers, **changes):
        return dataclasses.replace(self, layers=self.layers + layers, **changes)

    @functools.cached_property
    def packed_layers(self):
        return [gzip.compress(each, compresslevel=1, mtime=0) for each in self.layers]

    @property
    def config(self):
        variables = [f"{name}={value}" for name, value in {"PATH": PATH, **self.env}.items()]
        return json.dumps(
            {
                "architecture": self.architecture,
                "os": "linux",
                "config": {"User": self.user, "Env": variables, "WorkingDir": self.workdir},
                "rootfs": {"type": "layers", "diff_ids": [digest_of(each) for each in self.layers]},
            }
        ).encode()

    @property
    def manifest(self):
        return json.dumps(
            {
                "schemaVersion": 2,
                "mediaType": MANIFEST,
                "config": describe(self.config, CONFIG),
                "layers": [describe(each, LAYER) for each in self.packed_layers],
            }
        ).encode()

    @property
    def descriptor(self):
        return describe(self.manifest, MANIFEST, platform={"os": "linux", "architecture": self.architecture})

    @property
    def blobs(self):
        """By digest, without the manifest."""
        return {digest_of(each): each for each in [self.config, *self.packed_layers]}

    def oci_archive(self):
        return oci_archive(self)

    def docker_archive(self):
        return docker_archive(self)


def oci_archive(*images):
    files = {"oci-layout": '{"imageLayoutVersion": "1.0.0"}'}
    for image in images:
        for digest, data in {**image.blobs, digest_of(image.manifest): image.manifest}.items():
            files["blobs/" + digest.replace(":", "/")] = data
    return layer({**files, "index.json": index_of([image.descriptor for image in images])})


def docker_archive(*images):
    """As `docker save` wrote it before Docker 25. Since then it is an OCI layout."""
    files, listed = {}, []
    for number, image in enumerate(images):
        config = f"{digest_of(image.config)[7:]}.json"
        layers = {f"{digest_of(each)[7:]}/layer.tar": each for each in image.layers}
        files |= {config: image.config, **layers}
        listed.append({"Config": config, "RepoTags": [f"saved:{number}"], "Layers": list(layers)})
    return layer({**files, "manifest.json": json.dumps(listed)})


@functools.cache
def busybox_layer():
    applets = subprocess.run([BUSYBOX, "--list"], capture_output=True, text=True, check=True).stdout.split()
    return layer(
        {
            "bin/busybox": Entry(BUSYBOX.read_bytes(), mode=0o755),
            **{f"bin/{name}": symlink("busybox") for name in applets if name != "busybox"},
            "etc/passwd": "root:x:0:0:root:/root:/bin/sh\napp:x:1234:1235::/home/app:/bin/sh\n",
            "etc/group": "root:x:0:\napp:x:1235:\n",
            # As Alpine's does.
            "etc/profile": f"export PATH={PATH}\n"
            'for script in /etc/profile.d/*.sh; do [ ! -r "$script" ] || . "$script"; done\n',
            "etc/profile.d": directory(),
            "home/app": directory(owner=(1234, 1235)),
            "root": directory(0o700),
            "tmp": directory(0o1777),
        }
    )


def busybox(**config):
    """With sh and the usual commands, and the accounts root and app (1234:1235). It has no bash."""
    return Image((busybox_layer(),), **config)


def without_shell(**config):
    """One file and nothing else: /bin/echo."""
    return Image((layer({"bin/echo": Entry(BUSYBOX.read_bytes(), mode=0o755)}),), **config)
