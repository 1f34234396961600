"""Dask clusters and a stand-in for wandb's server, all on 127.0.0.1, and suites to give them."""

import base64
import gzip
import http.server
import json
import struct
from collections import defaultdict
from pathlib import Path

import service_events
from distributed import LocalCluster
from wandb.proto.wandb_internal_pb2 import Record

from policybench.cli import main

GOOD_KEY = "a" * 40


def write_suite(*events, steps=200, seeds=1):
    """A suite with a variant for each of these events of service_events.py. None is plain a2c."""
    variants = [
        f'[[variants]]\nname = "{event}"\nalgorithm = {json.dumps(service_events.__file__)}\n'
        f'settings = {{ event = "{event}" }}\n'
        for event in events
        if event
    ]
    plain = '["a2c"]' if None in events else "[]"
    Path("suite.toml").write_text(
        f'algorithms = {plain}\ntasks = ["CartPole-v1"]\nseeds = {seeds}\nsteps = {steps}\n'
        "evaluations = 2\neval_episodes = 1\n" + "".join(variants)
    )


def bench_here(*more):
    """Runs `bench` in this process, which saves importing PyTorch. Returns the exit code."""
    return main(["bench", "suite.toml", "--no-report", "--no-compile", "--results", "runs", *more])


def local_cluster(**options):
    # Left to its defaults, Dask listens on every interface and looks up a route to the internet.
    loopback = "127.0.0.1:0"
    return LocalCluster(
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=loopback,
        worker_dashboard_address=loopback,
        **options,
    )


def offline_records(run_folder):
    """An offline run is a LevelDB log, here small enough to lie in its first 32 KiB block."""
    [file] = run_folder.glob("wandb/offline-run-*/*.wandb")
    data, header_bytes = file.read_bytes(), 7
    assert len(data) < 32768
    records, position = [], header_bytes
    while position < len(data):
        [length] = struct.unpack_from("<H", data, position + 4)
        position += header_bytes + length
        records.append(Record.FromString(data[position - length : position]))
    return records


def offline_exit_code(run_folder):
    [code] = [r.exit.exit_code for r in offline_records(run_folder) if r.HasField("exit")]
    return code


class WandbServer(http.server.ThreadingHTTPServer):
    """Answers as much of wandb's protocol as a run needs, and keeps what it is sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _WandbHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.available = self.accepts_rows = True
        self.runs = defaultdict(dict)  # by wandb's id
        self.received = b""


class _WandbHandler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_PUT(self):
        self._body()
        self._answer(200, {})

    def do_POST(self):
        request = json.loads(self._body())
        if not self.server.available:
            self._answer(503, {})
        elif self.headers["Authorization"] != self._authorization(GOOD_KEY):
            self._answer(401, {"errors": [{"message": "user is not logged in"}]})
        elif self.path.endswith("/file_stream"):
            self._stream(self.server.runs[Path(self.path).parent.name], request)
        else:
            self._query(request["operationName"], request.get("variables"))

    def _stream(self, run, request):
        if not self.server.accepts_rows:
            return self._answer(403, {})
        history = request.get("files", {}).get("wandb-history.jsonl", {"content": []})
        run.setdefault("history", []).extend(map(json.loads, history["content"]))
        if "exitcode" in request:
            run["exit_code"] = request["exitcode"]
        self._answer(200, {})

    def _query(self, operation, variables):
        data = {"viewer": {"id": "1", "entity": "me", "username": "me"}}
        if operation == "UpsertBucket":
            for name, limit in (("groupName", 128), ("displayName", 128), ("jobType", 64)):
                if len(variables[name] or "") > limit:
                    return self._answer(400, {"errors": [{"message": f"{name} is too long"}]})
            self.server.runs[variables["name"]] |= {k: v for k, v in variables.items() if v}
            project = {"name": variables["project"], "entity": {"name": "me"}}
            bucket = {"id": variables["name"], "name": variables["name"], "project": project}
            data = {"upsertBucket": {"bucket": bucket}}
        if operation == "CreateRunFiles":
            files = [{"name": name, "uploadUrl": self.server.url} for name in variables["files"]]
            data = {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        self._answer(200, {"data": data})

    @staticmethod
    def _authorization(key):
        return "Basic " + base64.b64encode(f"api:{key}".encode()).decode()

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        self.server.received += body
        return body

    def _answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
