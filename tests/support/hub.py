"""A loopback server that plays the Hugging Face Hub, and a plain web server too.

    with LoopbackHub() as hub:
        hub.add_dataset("acme/news", {"train.jsonl": b'{"text": "a"}\\n'})
        subprocess.run([...], env=hub.environment(tmp_path))

The Hub's clients read their endpoint on import, so they need a process of their own.
"""

import gzip
import hashlib
import json
import os
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_API = re.compile(r"/api/(datasets|models)/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)(?:/(.*))?)?")
_RESOLVE = re.compile(r"/(?:(datasets)/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    range: str | None


@dataclass
class Gate:
    """Downloads of a file wait here: `reached` is set when one arrives, `opened` lets it go."""

    reached: threading.Event = field(default_factory=threading.Event)
    opened: threading.Event = field(default_factory=threading.Event)


class LoopbackHub:
    def __init__(self):
        self.requests = []
        self.files = {}  # of the plain web server, by name
        self.repos = {}  # (kind, id) -> revision or commit -> (commit, files)
        self.faults = {}
        self.gates = {}
        self.latency = 0.0
        self.rate_limited = set()  # the numbers of the requests that get a 429
        self.gated = set()
        self.headers = {}  # that the plain web server adds, by name
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for gate in self.gates.values():
            gate.opened.set()
        self._server.shutdown()
        self._server.server_close()

    def environment(self, home):
        """For a child process that is to use this Hub, with its caches under `home`."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        ours = {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_HUB_DISABLE_XET": "1"}
        return inherited | ours | {"no_proxy": "127.0.0.1"}

    def add_dataset(self, repo, files, revision="main"):
        """Commit `files`, a mapping of paths to bytes. Earlier commits stay reachable."""
        return self._commit("datasets", repo, files, revision)

    def add_model(self, repo, files, revision="main"):
        return self._commit("models", repo, files, revision)

    def add_file(self, name, content, headers=None):
        """Serve `content` as a plain web server would, and return its URL."""
        self.files[name], self.headers[name] = content, headers or {}
        return f"{self.url}/files/{name}"

    def fail(self, suffix, how, times=None):
        """Fail GETs of paths that end in `suffix`: with a status, or "drop" halfway through.

        The Hub's client retries a 5xx or a 429 by itself for over 20 seconds; a drop, only once.
        """
        self.faults[suffix] = [how] * (times or 10_000)

    def block(self, suffix):
        return self.gates.setdefault(suffix, Gate())

    def downloads(self, suffix=""):
        """The GETs of files whose path ends in `suffix`."""
        gets = [r for r in self.requests if r.method == "GET" and not r.path.startswith("/api/")]
        return [request for request in gets if request.path.endswith(suffix)]

    def _commit(self, kind, repo, files, revision):
        commit = _digest(repr(sorted(files.items())).encode())
        revisions = self.repos.setdefault((kind, repo), {})
        revisions[revision] = revisions[commit] = commit, dict(files)
        return commit


def _digest(content):
    return hashlib.sha1(content).hexdigest()


def _entries(files):
    folders = {path[: m.start()] for path in files for m in re.finditer("/", path)}
    return [{"type": "directory", "path": path, "oid": "0" * 40} for path in sorted(folders)] + [
        {"type": "file", "path": path, "size": len(content), "oid": _digest(content)}
        for path, content in files.items()
    ]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        path = unquote(url.path)
        hub.requests.append(Request(self.command, path, self.headers["Range"]))
        self.fault = None
        if len(hub.requests) in hub.rate_limited:
            return self._send(429, headers={"RateLimit": '"api";r=0;t=41'})
        if hub.latency:
            time.sleep(hub.latency)
        if self.command == "GET":
            for suffix, gate in list(hub.gates.items()):
                if path.endswith(suffix):
                    gate.reached.set()
                    gate.opened.wait()
            pending = [left for end, left in hub.faults.items() if path.endswith(end) and left]
            self.fault = pending[0].pop() if pending else None
        if isinstance(self.fault, int):
            self._send(self.fault)
        elif (name := path.removeprefix("/files/")) in hub.files:
            self._send_file(hub.files[name], hub.headers.get(name))
        elif match := _API.fullmatch(url.path):
            self._api(*(unquote(part or "") for part in match.groups()), parse_qs(url.query))
        elif match := _RESOLVE.fullmatch(url.path):
            self._resolve(*(unquote(part or "") for part in match.groups()))
        else:
            self._send(404)

    do_HEAD = do_POST = do_GET

    def _find(self, kind, repo, revision):
        revisions = self.server.hub.repos.get((kind or "models", repo))
        if revisions is None:
            return self._missing("RepoNotFound")
        return revisions.get(revision or "main") or self._missing("RevisionNotFound")

    def _api(self, kind, repo, route, revision, folder, query):
        if not (found := self._find(kind, repo, revision)):
            return
        commit, files = found
        if route == "paths-info":
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            wanted = (json.loads if form.startswith("{") else parse_qs)(form)["paths"]
            answer = [entry for entry in _entries(files) if entry["path"] in wanted]
        elif route == "tree":
            prefix = f"{folder}/" if folder else ""
            recursive = query.get("recursive", [""])[0].lower() == "true"
            below = [entry for entry in _entries(files) if entry["path"].startswith(prefix)]
            if not below:
                return self._missing("EntryNotFound")
            answer = [e for e in below if recursive or "/" not in e["path"].removeprefix(prefix)]
        else:
            answer = {"id": repo, "sha": commit, "siblings": [{"rfilename": p} for p in files]}
        self._send(200, json.dumps(answer).encode(), {"Content-Type": "application/json"})

    def _resolve(self, kind, repo, revision, path):
        if not (found := self._find(kind, repo, revision)):
            return
        commit, files = found
        if repo in self.server.hub.gated and path != "README.md":
            self._send(403, headers={"X-Error-Code": "GatedRepo"})
        elif path in files:
            self._send_file(files[path], {"X-Repo-Commit": commit})
        else:
            self._missing("EntryNotFound")

    def _missing(self, code):
        self._send(404, headers={"X-Error-Code": code})

    def _send_file(self, content, headers=None):
        headers = {"ETag": f'"{_digest(content)}"', "Accept-Ranges": "bytes", **(headers or {})}
        if headers.get("Content-Encoding") == "gzip":
            content = gzip.compress(content, mtime=0)
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")):
            return self._send(200, content, headers)
        start = int(wanted[1])
        body = content[start : int(wanted[2]) + 1 if wanted[2] else None]
        headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{len(content)}"
        self._send(206 if body else 416, body, headers)

    def _send(self, status, body=b"", headers=None):
        try:
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **(headers or {})}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body[: len(body) // 2] if self.fault == "drop" else body)
        except ConnectionError:
            pass  # A client may hang up once it has read enough.
