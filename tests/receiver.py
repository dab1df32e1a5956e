"""A strict server on loopback, from the specifications of OTLP/HTTP and of Pyroscope's /ingest."""

import contextlib
import gzip
import re
import socket
import ssl
import threading
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from consumers import otlp_profiles

LABEL = r"[a-zA-Z_][a-zA-Z0-9_]*=[^,{}=]+"
NAME = rf"([a-zA-Z0-9_.-]+)\{{((?:{LABEL}(?:,{LABEL})*)?)\}}"


def otlp_request(headers, query, body):
    assert headers["Content-Type"] == "application/x-protobuf" and not query
    assert headers["Content-Encoding"] in (None, "gzip")
    return otlp_profiles(gzip.decompress(body) if headers["Content-Encoding"] else body)


def pyroscope_request(headers, query, body):
    fields = dict(urllib.parse.parse_qsl(query, strict_parsing=True))
    service, labels = re.fullmatch(NAME, fields["name"]).groups()
    assert fields["format"] == "pprof" and not headers["Content-Encoding"]
    assert time.time() - 3600 < int(fields["from"]) < int(fields["until"]) < time.time() + 2
    labels = dict(label.split("=") for label in labels.split(",") if label)
    return [{"service": service, "labels": labels, "pprof": body}]


ROUTES = {"/v1development/profiles": otlp_request, "/ingest": pyroscope_request}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers["Content-Length"]))
        receiver.attempts.append((time.monotonic(), self.headers))
        status, headers, answer = receiver.answers.pop(0) if receiver.answers else receiver.usual
        if status == "hang":
            receiver.has_ended.wait(60)
        if status in ("hang", "hang up"):
            self.close_connection = True
            return
        url = urllib.parse.urlsplit(self.path)
        try:
            profiles = ROUTES[url.path](self.headers, url.query, body)
            receiver.profiles += profiles if status == 200 else []
        except Exception as flaw:
            receiver.flaws.append(repr(flaw))
            status = 400
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(answer)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


class Receiver:
    """It has its port from the start, and refuses connections until it listens."""

    def __init__(self, *answers, usual=(200, {}, b""), certificate=None):
        self.answers, self.usual = list(answers), usual
        self.attempts, self.profiles, self.flaws = [], [], []
        self.has_ended = threading.Event()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server.receiver = self
        self.server.handle_error = lambda *_: None
        self.server.server_bind()
        self.certificate = certificate
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server.server_port}"
        self.is_listening = False

    def listen(self):
        self.server.server_activate()
        if self.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self.certificate)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()
        self.is_listening = True
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.has_ended.set()
        if self.is_listening:
            self.server.shutdown()
        with contextlib.suppress(OSError):
            self.server.socket.shutdown(socket.SHUT_RDWR)
        self.server.socket.close()
        assert not self.flaws, self.flaws
