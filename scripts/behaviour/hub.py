"""A loopback stand-in for the Hugging Face Hub, so that no case reaches the real one.

It serves the folders under `in/hub`. What a case uploads lands under `uploads` in the case's
folder, and so is recorded. Only repositories of `user` may be written.
"""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_loopback"
_API = re.compile(r"/api/(models|datasets)/([^/]+/[^/]+)(?:/([\w-]+)(?:/([^/]+))?(?:/(.+))?)?")
_FILE = re.compile(r"/(?:(datasets)/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
_COMMIT = "c0" * 20


class Hub(ThreadingHTTPServer):
    folder: Path

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.revisions = {"", "main", _COMMIT}

    def serve(self, folder: Path) -> None:
        """Answer for the case in this folder, until its process ends."""
        self.folder = folder
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def files(self, kind: str, repo: str) -> dict[str, Path] | None:
        roots = [self.folder / "in/hub" / kind / repo, self.folder / "uploads" / repo]
        if not any(root.is_dir() for root in roots):
            return None
        return {
            path.relative_to(root).as_posix(): path
            for root in roots
            for path in sorted(root.rglob("*"))
            if path.is_file()
        }


class _Handler(BaseHTTPRequestHandler):
    server: Hub

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.query = parse_qs(url.query)
        if self.command == "POST" and self.headers["Authorization"] != f"Bearer {TOKEN}":
            self._send(401)
        elif url.path == "/api/validate-yaml":
            self._json({})
        elif url.path == "/api/repos/create":
            self._create(json.loads(self.body))
        elif match := _API.fullmatch(url.path):
            self._api(*(unquote(part or "") for part in match.groups()))
        elif match := _FILE.fullmatch(url.path):
            self._download(*(unquote(part or "") for part in match.groups()))
        else:
            self._send(404)

    do_HEAD = do_POST = do_GET

    def _find(self, kind: str, repo: str, revision: str) -> dict[str, Path] | None:
        files = self.server.files(kind or "models", repo)
        if files is None:
            self._send(404, headers={"X-Error-Code": "RepoNotFound"})
        elif revision not in self.server.revisions:
            self._send(404, headers={"X-Error-Code": "RevisionNotFound"})
            return None
        return files

    def _api(self, kind: str, repo: str, route: str, revision: str, below: str) -> None:
        if (files := self._find(kind, repo, revision)) is None:
            return
        if route == "tree":
            self._tree(files, below)
        elif route == "paths-info":
            form = self.body.decode()
            wanted = (json.loads(form) if form.startswith("{") else parse_qs(form))["paths"]
            self._json([entry for entry in _entries(files) if entry["path"] in wanted])
        elif route == "refs":
            main = {"name": "main", "ref": "refs/heads/main", "targetCommit": _COMMIT}
            self._json({"branches": [main], "tags": [], "converts": []})
        elif route == "discussions":
            self._json({"count": 0, "start": 0, "discussions": []})
        elif route == "preupload":
            plain = {"uploadMode": "regular", "shouldIgnore": False}
            self._json({"files": [file | plain for file in json.loads(self.body)["files"]]})
        elif route == "commit":
            self._commit(repo)
        elif route == "tag":
            self._note(f"tag {repo}", asked := json.loads(self.body))
            self.server.revisions.add(asked["tag"])
            self._json({})
        else:
            siblings = [{"rfilename": name} for name in files]
            self._json({"id": repo, "sha": _COMMIT, "private": True, "siblings": siblings})

    def _tree(self, files: dict[str, Path], below: str) -> None:
        prefix = f"{below}/" if below else ""
        deep = self.query.get("recursive", [""])[0].lower() == "true"
        found = [entry for entry in _entries(files) if str(entry["path"]).startswith(prefix)]
        if below and not found:
            return self._send(404, headers={"X-Error-Code": "EntryNotFound"})
        self._json([e for e in found if deep or "/" not in str(e["path"]).removeprefix(prefix)])

    def _download(self, kind: str, repo: str, revision: str, name: str) -> None:
        if (files := self._find(kind, repo, revision)) is None:
            return
        headers = {"X-Repo-Commit": _COMMIT, "Accept-Ranges": "bytes"}
        if name not in files:
            return self._send(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        content = files[name].read_bytes()
        headers["ETag"] = f'"{_blob_id(content)}"'
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")):
            return self._send(200, content, headers)
        start = int(span[1])
        part = content[start : int(span[2]) + 1 if span[2] else None]
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
        self._send(206 if part else 416, part, headers)

    def _create(self, asked: dict[str, object]) -> None:
        repo = f"{asked['organization']}/{asked['name']}"
        if not repo.startswith("user/"):
            return self._send(403)
        self._note("create", asked)
        (self.server.folder / "uploads" / repo).mkdir(parents=True, exist_ok=True)
        self._json({"url": f"{self.server.url}/{repo}"})

    def _commit(self, repo: str) -> None:
        if not repo.startswith("user/"):
            return self._send(403)
        for operation in map(json.loads, self.body.splitlines()):
            if operation["key"] == "file":
                file = self.server.folder / "uploads" / repo / operation["value"]["path"]
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(base64.b64decode(operation["value"]["content"]))
            else:
                self._note(f"commit {repo}", operation)
        self._json(
            {"commitUrl": f"{self.server.url}/{repo}/commit/{_COMMIT}", "commitOid": _COMMIT}
        )

    def _note(self, action: str, details: object) -> None:
        with (self.server.folder / "requests.txt").open("a") as log:
            print(action, json.dumps(details, sort_keys=True), file=log)

    def _json(self, answer: object) -> None:
        self._send(200, json.dumps(answer).encode(), {"Content-Type": "application/json"})

    def _send(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        try:
            self.send_response(status)
            for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)
        except ConnectionError:
            pass  # a client may hang up once it has read enough


def _entries(files: dict[str, Path]) -> list[dict[str, object]]:
    folders = {name[: match.start()] for name in files for match in re.finditer("/", name)}
    entries: list[dict[str, object]] = [
        {"type": "directory", "path": name, "oid": "0" * 40} for name in sorted(folders)
    ]
    for name, path in files.items():
        content = path.read_bytes()
        entries.append(
            {"type": "file", "path": name, "size": len(content), "oid": _blob_id(content)}
        )
    return entries


def _blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
