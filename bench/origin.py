"""A site on loopback for sandboxes to reach: nginx, its certificate, and a resolver that knows its name."""

import contextlib
import random
import secrets
import socket
import struct
import threading
from pathlib import Path

from common import LOOPBACK, output_of, running

HOST = "origin.example.com"
PORT = 443
CIPHER = "TLS_AES_128_GCM_SHA256"
SMALL_BYTES = 1024

NGINX = """
daemon off;
master_process off;
pid {folder}/nginx.pid;
events {{ worker_connections 1024; }}
http {{
  access_log off;
  keepalive_requests 100000000;
  open_file_cache max=8;
  output_buffers 2 256k;
  client_body_temp_path {folder}/unused;
  fastcgi_temp_path {folder}/unused;
  proxy_temp_path {folder}/unused;
  scgi_temp_path {folder}/unused;
  uwsgi_temp_path {folder}/unused;
  server {{
    listen {address}:{port} ssl http2;
    ssl_protocols TLSv1.3;
    ssl_conf_command Ciphersuites {cipher};
    ssl_certificate {folder}/site.pem;
    ssl_certificate_key {folder}/site.pem;
    root {folder};
    location = /private {{
      if ($http_authorization != "Bearer {token}") {{ return 401; }}
      return 200 welcome;
    }}
  }}
}}
"""


class Origin:
    """Serves /small; any file that is put in `folder`; and /private, to those who have `token`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.token = secrets.token_hex()
        folder.mkdir()
        make_certificates(folder)
        (folder / "small").write_bytes(random.randbytes(SMALL_BYTES))
        config = NGINX.format(folder=folder, address=LOOPBACK, port=PORT, cipher=CIPHER, token=self.token)
        (folder / "nginx.conf").write_text(config)
        trust = ("--upstream-ca", folder / "ca.pem")
        self.server_flags = ("--resolver", start_resolver(), "--reachable", LOOPBACK, *trust)

    def serving(self) -> contextlib.AbstractContextManager[int]:
        nginx = ("nginx", "-e", "stderr", "-c", self.folder / "nginx.conf")
        return running(self.folder / "nginx.log", PORT, *nginx)


def make_certificates(folder: Path) -> None:
    """ca.pem, and site.pem with its key. The keys are of the gateway's kind."""
    new = ("openssl", "req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
    ca, ca_key, site = folder / "ca.pem", folder / "ca.key", folder / "site.pem"
    output_of(*new, "-subj", "/CN=Benchmark", "-keyout", ca_key, "-out", ca)
    extensions = ("-addext", f"subjectAltName=DNS:{HOST}", "-addext", "basicConstraints=CA:FALSE")
    site.write_text(
        output_of(*new, "-subj", f"/CN={HOST}", *extensions, "-CA", ca, "-CAkey", ca_key, "-keyout", "-")
    )


def answer_lookups(listener: socket.socket) -> None:
    """Every name is at LOOPBACK, and has no other record."""
    while True:
        query, peer = listener.recvfrom(4096)
        question = query[12 : query.index(0, 12) + 5]
        wants_a = question[-4:-2] == b"\0\1"
        record = struct.pack("!3HIH", 0xC00C, 1, 1, 300, 4) + socket.inet_aton(LOOPBACK) if wants_a else b""
        listener.sendto(query[:2] + struct.pack("!5H", 0x8180, 1, wants_a, 0, 0) + question + record, peer)


def start_resolver() -> str:
    listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    listener.bind((LOOPBACK, 0))
    threading.Thread(target=answer_lookups, args=(listener,), daemon=True).start()
    return f"{LOOPBACK}:{listener.getsockname()[1]}"
