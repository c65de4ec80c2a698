"""The services that the tests of ingress reach. This runs in a guest, and speaks HTTP by hand."""

import base64
import contextlib
import hashlib
import json
import os
import socket
import ssl
import threading

HTTP, HTTP_ON_LOOPBACK, HTTP_ON_IPV6, HTTPS, INTERPRETER = 8000, 8001, 8002, 8443, 49999
ECHO, ECHO_ON_LOOPBACK, SPEAKER, SPEAKER_ON_LOOPBACK = 7000, 7001, 7002, 7003
MUTE_ON_LOOPBACK = 7004
BLOCK = hashlib.shake_128(b"block").digest(1 << 20)
seen = []  # The target of each request.


def pieces(reader, headers):
    if "transfer-encoding" in headers:
        while size := int(reader.readline(), 16):
            yield reader.read(size)
            reader.readline()
        reader.readline()
    for left in range(int(headers.get("content-length", 0)), 0, -len(BLOCK)):
        yield reader.read(min(left, len(BLOCK)))


def send_json(peer, value):
    peer.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n" + json.dumps(value).encode())


def echo(peer, reader):
    while data := reader.read1(1 << 16):
        peer.sendall(data)
    peer.sendall(b"after the end")


def speak_first(peer, reader):
    peer.sendall(b"hello")
    peer.shutdown(socket.SHUT_WR)
    seen.append(hashlib.sha256(reader.read()).hexdigest())


def greet_websocket(peer, headers):
    digest = hashlib.sha1((headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode())
    chosen = headers.get("sec-websocket-protocol")
    text = json.dumps(headers).encode()
    peer.sendall(
        b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSet-Cookie: a=b\r\n"
        + (f"Sec-WebSocket-Protocol: {chosen}\r\n".encode() if chosen else b"")
        + b"Sec-WebSocket-Accept: %b\r\n\r\n" % base64.b64encode(digest.digest())
        + b"\x81\x7e%b%b" % (len(text).to_bytes(2), text)
    )


def http(peer, reader):
    method, target, _ = reader.readline().decode("latin-1").split()
    lines = [line.partition(":") for line in iter(lambda: reader.readline().decode("latin-1").strip(), "")]
    headers = {name.lower(): value.strip() for name, _, value in lines}
    path, _, query = target.partition("?")
    seen.append(target)
    if path == "/seen":
        send_json(peer, seen)
    elif path == "/say":
        peer.sendall(bytes.fromhex(query))
    elif path == "/say-and-wait":
        peer.sendall(bytes.fromhex(query))
        with contextlib.suppress(OSError):
            reader.read()
        seen.append(f"ended {headers.get('x-name')}")
    elif path == "/blocks":
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (int(query) * len(BLOCK)))
        for _ in range(int(query)):
            peer.sendall(BLOCK)
    elif path == "/mirror":
        peer.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for piece in pieces(reader, headers):
            peer.sendall(b"%x\r\n%b\r\n" % (len(piece), piece))
        peer.sendall(b"0\r\n\r\n")
    elif headers.get("upgrade") == "websocket":
        greet_websocket(peer, headers)
        reader.read1()
    elif "upgrade" in headers:
        peer.sendall(b"HTTP/1.1 101 OK\r\nUpgrade: %b\r\n\r\nfirst" % headers["upgrade"].encode())
        echo(peer, reader)
    else:
        digest = hashlib.sha256()
        for piece in pieces(reader, headers):
            digest.update(piece)
        send_json(peer, {"method": method, "target": target, "headers": headers, "body": digest.hexdigest()})


def converse(peer, serve, tls):
    with contextlib.suppress(OSError, ValueError):
        peer = tls.wrap_socket(peer, server_side=True) if tls else peer
        with peer, peer.makefile("rb") as reader:
            serve(peer, reader)


def accept(listener, serve, tls):
    while True:
        threading.Thread(target=converse, args=(listener.accept()[0], serve, tls)).start()


def listen(host, port, serve, tls=None):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=512)
    threading.Thread(target=accept, args=(listener, serve, tls)).start()


if __name__ == "__main__":
    for port, serve in (
        (HTTP, http),
        (INTERPRETER, http),
        (49983, http),
        (ECHO, echo),
        (SPEAKER, speak_first),
    ):
        listen("0.0.0.0", port, serve)
    for port, serve in (
        (HTTP_ON_LOOPBACK, http),
        (ECHO_ON_LOOPBACK, echo),
        (SPEAKER_ON_LOOPBACK, speak_first),
    ):
        listen("127.0.0.1", port, serve)
    listen("::1", HTTP_ON_IPV6, http)
    mute = socket.create_server(("127.0.0.1", MUTE_ON_LOOPBACK), backlog=1024)
    if os.path.exists("identity.pem"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("identity.pem")
        listen("0.0.0.0", HTTPS, http, context)
    open("listening", "w").close()
    threading.Event().wait()
