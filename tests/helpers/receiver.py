"""Servers on loopback: a strict one, from the specifications of OTLP/HTTP and of Pyroscope's
/ingest, and one that adds the rules in Pyroscope's source."""

import contextlib
import gzip
import json
import re
import socket
import ssl
import threading
import time
import urllib.parse
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from consumers import otlp_profiles, otlp_service, value_of
from wire import read_pprof, write_pprof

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
    assert 0 < int(fields["from"]) < int(fields["until"]) < time.time() + 2
    labels = dict(label.split("=") for label in labels.split(",") if label)
    return [{"service": service, "labels": labels, "pprof": body}]


ROUTES = {"/v1development/profiles": otlp_request, "/ingest": pyroscope_request}


class Refusal(Exception):
    """A status, and the body that goes with it."""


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
            if status == 200:
                receiver.take(url.path, profiles, body)
        except Refusal as refusal:
            status, answer = refusal.args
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

    def take(self, path, profiles, body):
        self.profiles += profiles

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


def name_of_pprof(types):
    """What /ingest files a profile under: metricName, in pkg/og/convert/pprof/profile.go."""
    shown_as = {"samples": "cpu", "contentions": "mutex_count", "delay": "mutex_duration"}
    names = {"cpu": "process_cpu", "alloc_": "memory", "mutex_": "mutex", "block_": "block"}
    kinds = [shown_as.get(kind, kind) for kind, _ in types]
    found = [name for kind in kinds for word, name in names.items() if word in kind]
    return "wall" if "wall" in kinds else found[0] if found else kinds[-1]


def from_otlp(body):
    """Each profile as pkg/ingester/otlp/convert.go has it: a name, labels, a pprof and its size."""
    request = otlp_service().ExportProfilesServiceRequest.FromString(body)
    tables = request.dictionary
    text = tables.string_table
    names = [
        [text[tables.function_table[line.function_index].name_strindex] for line in location.lines]
        for location in tables.location_table
    ]
    attributes = [(text[each.key_strindex], str(each.value)) for each in tables.attribute_table]
    for resource in request.resource_profiles:
        labels = {pair.key: value_of(pair.value) for pair in resource.resource.attributes}
        for profile in (each for scope in resource.scope_profiles for each in scope.profiles):
            kind, period_type = (
                (text[each.type_strindex], text[each.unit_strindex])
                for each in (profile.sample_type, profile.period_type)
            )
            name, factor = period_type[0] if profile.period else "", 1
            if kind == ("samples", "count") and name == "cpu" and period_type[1] == "nanoseconds":
                name, kind, factor = "process_cpu", period_type, profile.period
            elif kind == ("off_cpu", "nanoseconds") and not name:
                name = "off_cpu"
            samples = [
                (
                    [names[at] for at in tables.stack_table[sample.stack_index].location_indices],
                    [sum(sample.values) * factor],
                    tuple(attributes[at] for at in sample.attribute_indices),
                )
                for sample in profile.samples
            ]
            head = {"types": [kind], "period_type": period_type, "start_ns": profile.time_unix_nano}
            flat = [([";".join(each) for each in stack], values) for stack, values, _ in samples]
            yield name, labels, {**head, "samples": samples}, len(write_pprof(**head, samples=flat))


class Pyroscope(Receiver):
    """The limits of pkg/distributor and pkg/validation, with their statuses and the words by which
    a client can know them. `fault` may give an error of the back end for a profile's labels.
    Before release 2, the OTLP route answered 500 in place of 429."""

    def __init__(self, *answers, fault=lambda labels: None, release=2, **limits):
        super().__init__(*answers)
        self.fault, self.release = fault, release
        usual = {"rate": 4 << 20, "burst": 2 << 20, "size": 4 << 20, "samples": 16000}
        self.limits = usual | limits
        self.tokens, self.filled_at = self.limits["burst"], time.monotonic()
        self.stored = defaultdict(Counter)  # values by folded stack, for each profile type
        self.series, self.rows, self.refusals = set(), set(), []

    def total(self, profile_type):
        return self.stored[profile_type].total()

    def take(self, path, profiles, body):
        plain = gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body
        if path == "/ingest":
            profile = read_pprof(plain)
            labels = {"service.name": profiles[0]["service"], **profiles[0]["labels"]}
            batch = [(name_of_pprof(profile["types"]), labels, profile, len(plain))]
        else:
            batch = from_otlp(plain)
        # Each profile of a batch is stored or refused by itself.
        errors = [error for each in batch if (error := self.push(path, *each))]
        if not errors:
            return super().take(path, profiles, body)
        self.refusals += errors
        code = errors[0].split(":")[0]
        if path == "/ingest":
            status = 429 if code == "resource_exhausted" else 422
            raise Refusal(status, json.dumps({"code": "unknown", "message": errors[0]}).encode())
        statuses = {"invalid_argument": 400, "resource_exhausted": 429 if self.release > 1 else 500}
        raise Refusal(statuses.get(code, 500), f"{errors[0]}\n".encode())

    def has_tokens(self, size):
        now = time.monotonic()
        gained = (now - self.filled_at) * self.limits["rate"]
        self.tokens, self.filled_at = min(self.tokens + gained, self.limits["burst"]), now
        if size > self.tokens:
            return False
        self.tokens -= size
        return True

    def push(self, path, name, labels, profile, size):
        """Returns an error, or stores the profile."""
        if path == "/ingest" and size > self.limits["size"]:
            return "invalid_argument: decompressed size exceeds maximum allowed size"
        if not self.has_tokens(size):
            return "resource_exhausted: push rate limit exceeded"
        if not -600 < time.time() - profile["start_ns"] / 1e9 < 3600:
            return "invalid_argument: profile is outside of ingestion window"
        if size > self.limits["size"]:
            return "invalid_argument: the profile exceeds the size limit"
        if len(profile["samples"]) > self.limits["samples"]:
            return "invalid_argument: the profile exceeds the samples count limit"
        if error := self.fault(labels):
            return error
        for index, kind in enumerate(profile["types"]):
            profile_type = ":".join([name, *kind, *profile["period_type"]])
            rows = set()
            for stack, values, own_labels in profile["samples"]:
                series = profile_type, tuple(labels.items()), own_labels
                row = series, profile["start_ns"] // 10**6
                rows.add(row)
                self.series.add(series)
                # A query takes a second profile of that series and millisecond for a replica.
                if row not in self.rows:
                    names = [each for location in stack[-1000:] for each in location]
                    self.stored[profile_type][";".join(reversed(names))] += values[index]
            self.rows |= rows
        return None
