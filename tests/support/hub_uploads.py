"""A loopback Hub that takes uploads: logins, commits, branches, pull requests, tags and LFS.

It holds the client to the Hub's rules, so a commit on a stale parent, an LFS object that was never
sent or a card with invalid metadata is refused.
"""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

from support.hub import LoopbackHub, Request, _entries, _Handler

TOKEN = "hf_loopbackWrite"
READ_TOKEN = "hf_loopbackRead"
LICENCES = ("mit", "apache-2.0", "cc-by-4.0", "other")
LFS_FROM = 100_000
PART_BYTES = 150_000
_DATE = "2025-01-01T00:00:00.000Z"


class Refusal(Exception):
    def __init__(self, status, message="", code=None):
        self.status, self.message, self.code = status, message, code


@dataclass
class Commit:
    id: str
    parent: "Commit | None"
    title: str
    files: dict


@dataclass
class Repo:
    private: bool
    branches: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)
    pulls: dict = field(default_factory=dict)
    commits: dict = field(default_factory=dict)

    def at(self, revision="main"):
        for named in (self.branches, self.tags, self.pulls, self.commits):
            if revision in named:
                return named[revision]
        raise Refusal(404, code="RevisionNotFound")

    def commit(self, parent, title, files):
        sha = hashlib.sha1(f"{id(self)} {len(self.commits)}".encode()).hexdigest()
        self.commits[sha] = Commit(sha, parent, title, files)
        return self.commits[sha]

    def push(self, files, branch="main"):
        """Somebody else's commit."""
        head = self.branches[branch]
        self.branches[branch] = self.commit(head, "Update", head.files | files)


class WritableHub(LoopbackHub):
    def __init__(self):
        super().__init__()
        self._server.RequestHandlerClass = _UploadHandler
        self.reset()

    def reset(self):
        self.models, self.objects, self.parts, self.troubles = {}, {}, {}, []
        self.requests, self.received = [], []

    def environment(self, home):
        return super().environment(home) | {"HF_TOKEN": TOKEN}

    def create(self, name, files=None, private=True):
        repo = self.models[name] = Repo(private)
        first = {".gitattributes": b"*.safetensors filter=lfs\n"}
        repo.branches["main"] = repo.commit(None, "initial commit", first)
        if files:
            repo.push(files)
        return repo

    def trouble(self, pattern, how, times=1, headers=None):
        """Meddle with requests whose "METHOD path" matches.

        `how` is a status; "drop", to hang up unheard; "lose", to act and then hang up; "garble",
        to serve other bytes; "stall", to never answer; or a function to call first.
        """
        self.troubles += [(pattern, how, headers or {})] * times

    def writes(self):
        return [request for request in self.requests if request.method not in ("GET", "HEAD")]


def _is_lfs(path, size):
    return size >= LFS_FROM or path.endswith((".safetensors", ".bin"))


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


def _entry(entry, commit, expand):
    if entry["type"] == "file":
        content, path = commit.files[entry["path"]], entry["path"]
        entry["oid"] = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
        if _is_lfs(path, len(content)):
            lfs = {"oid": _sha256(content), "size": len(content), "pointerSize": 132}
            entry |= {"oid": "1" * 40, "lfs": lfs}
        while commit.parent and commit.parent.files.get(path) == content:
            commit = commit.parent
        if expand:
            entry["lastCommit"] = {"id": commit.id, "title": commit.title, "date": _DATE}
    return entry


_REPO = r"([^/]+/[^/]+)"
_ROUTES = {
    "POST /api/repos/create": "create",
    "DELETE /api/repos/delete": "delete",
    "POST /api/validate-yaml": "validate",
    "GET /api/whoami-v2": "whoami",
    f"GET /api/models/{_REPO}(?:/revision/(.+))?": "info",
    f"GET /api/models/{_REPO}/tree/([^/]+)(?:/(.+))?": "tree",
    f"GET /api/models/{_REPO}/refs": "refs",
    f"GET /api/models/{_REPO}/discussions": "discussions",
    f"POST /api/models/{_REPO}/preupload/([^/]+)": "preupload",
    f"POST /api/models/{_REPO}/commit/([^/]+)": "commit",
    f"(?:POST|DELETE) /api/models/{_REPO}/branch/([^/]+)": "branch",
    f"POST /api/models/{_REPO}/tag/([^/]+)": "tag",
    rf"POST /{_REPO}\.git/info/lfs/objects/batch": "batch",
    r"PUT /storage/(\w+)(?:/(\d+))?": "store",
    r"POST /storage/(\w+)": "join",
    f"(?:GET|HEAD) /{_REPO}/resolve/([^/]+)/(.+)": "resolve",
}


class _UploadHandler(_Handler):
    fault = None

    def do_GET(self):
        self.hub, url = self.server.hub, urlsplit(self.path)
        self.query, self.body = parse_qs(url.query), self._read_body()
        self.hub.requests.append(Request(self.command, unquote(url.path), self.headers["Range"]))
        self.hub.received += [unquote(self.path).encode(), self.body]
        line = f"{self.command} {url.path}"
        trouble = next((t for t in self.hub.troubles if re.search(t[0], line)), None)
        self.how = trouble[1] if trouble else None
        if trouble:
            self.hub.troubles.remove(trouble)
        if isinstance(self.how, int):
            return self._send(self.how, b"<html>", {"Content-Type": "text/html", **trouble[2]})
        if self.how == "stall":
            return self.rfile.read()  # until the client gives up
        if callable(self.how):
            self.how()
        if self.how != "drop":
            self._route(line)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

    def _read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _route(self, line):
        try:
            for pattern, name in _ROUTES.items():
                if match := re.fullmatch(pattern, line):
                    answer = getattr(self, name)(*(unquote(g or "") for g in match.groups()))
                    return None if answer is None else self._json(200, answer)
            raise Refusal(404)
        except Refusal as refusal:
            headers = {"X-Error-Code": refusal.code} if refusal.code else {}
            self._json(refusal.status, {"errors": [{"message": refusal.message}]}, headers)

    def _json(self, status, answer, headers=None):
        if self.how != "lose":
            headers = {"Content-Type": "application/json", **(headers or {})}
            self._send(status, json.dumps(answer).encode(), headers)

    @property
    def token(self):
        return (self.headers["Authorization"] or "").removeprefix("Bearer ")

    def _repo(self, name, *, write=False):
        repo, known = self.hub.models.get(name), self.token in (TOKEN, READ_TOKEN)
        if not repo or (repo.private and not known):
            raise Refusal(404 if known else 401, code="RepoNotFound")
        if write:
            self._may_write(name, proposing="create_pr" in self.query)
        return repo

    def _may_write(self, name, proposing=False):
        if self.token not in (TOKEN, READ_TOKEN):
            raise Refusal(401, f"Invalid credentials: {self.token}")
        if self.token == READ_TOKEN or not (name.startswith("user/") or proposing):
            raise Refusal(403, f"{self.token} may not write to {name}")

    def _named(self):
        asked = json.loads(self.body)
        self._may_write(name := f"{asked['organization']}/{asked['name']}")
        return name, asked

    def create(self):
        name, asked = self._named()
        if name in self.hub.models:
            raise Refusal(409, "You already created this model repo")
        self.hub.create(name, private=asked.get("private", asked.get("visibility") == "private"))
        return {"url": f"{self.hub.url}/{name}"}

    def delete(self):
        del self.hub.models[self._named()[0]]
        return {}

    def whoami(self):
        if self.token not in (TOKEN, READ_TOKEN):
            raise Refusal(401)
        role = "write" if self.token == TOKEN else "read"
        return {"name": "user", "orgs": [], "auth": {"accessToken": {"role": role}}}

    def validate(self):
        front = re.match(r"---\n(.*?)\n---\n", json.loads(self.body)["content"], re.DOTALL)
        metadata = yaml.safe_load(front[1]) if front else {}
        rules = {
            "license": "|".join(LICENCES),
            "language": "[a-z]{2,3}|code|multilingual",
            "datasets": r"[\w.-]+/[\w.-]+",
            "base_model": r"([\w.-]+/)?[\w.-]+",
        }
        for key in rules.keys() & metadata.keys():
            values = metadata[key] if isinstance(metadata[key], list) else [metadata[key]]
            if not values or not all(re.fullmatch(rules[key], str(value)) for value in values):
                raise Refusal(400, f'"{key}" must be one of [{rules[key]}]')
        return {}

    def info(self, name, revision):
        repo = self._repo(name)
        commit = repo.at(revision or "main")
        siblings = [{"rfilename": path} for path in commit.files]
        return {"id": name, "sha": commit.id, "private": repo.private, "siblings": siblings}

    def tree(self, name, revision, folder):
        commit, prefix = self._repo(name).at(revision), folder + "/" * bool(folder)
        recursive, expand = (self.query.get(key) == ["true"] for key in ("recursive", "expand"))
        below = [entry for entry in _entries(commit.files) if entry["path"].startswith(prefix)]
        if not below:
            raise Refusal(404, code="EntryNotFound")
        listed = [e for e in below if recursive or "/" not in e["path"].removeprefix(prefix)]
        return [_entry(entry, commit, expand) for entry in listed]

    def refs(self, name):
        def listed(named, kind):
            return [
                {"name": ref, "ref": f"refs/{kind}/{ref}", "targetCommit": commit.id}
                for ref, commit in named.items()
            ]

        repo = self._repo(name)
        branches, tags = listed(repo.branches, "heads"), listed(repo.tags, "tags")
        return {"branches": branches, "tags": tags, "converts": []}

    def discussions(self, name):
        shared = {"createdAt": _DATE, "status": "open", "isPullRequest": True}
        found = [
            {"num": number, "title": commit.title, "repo": {"name": name, "type": "model"}} | shared
            for number, commit in enumerate(self._repo(name).pulls.values(), 1)
        ]
        return {"count": len(found), "start": 0, "discussions": found}

    def preupload(self, name, revision):
        commit = self._repo(name, write=True).at(revision)
        oids = {
            entry["path"]: _entry(entry, commit, False).get("lfs", entry)["oid"]
            for entry in _entries(commit.files)
        }
        ignored = commit.files.get(".gitignore", b"").decode().split()
        return {
            "files": [
                {
                    "path": file["path"],
                    "uploadMode": "lfs" if _is_lfs(file["path"], file["size"]) else "regular",
                    "shouldIgnore": file["path"] in ignored,
                    "oid": oids.get(file["path"]),
                }
                for file in json.loads(self.body)["files"]
            ]
        }

    def batch(self, name):
        self._repo(name)
        objects = json.loads(self.body)["objects"]
        for each in objects:
            if each["oid"] not in self.hub.objects:
                href, parts = (
                    f"{self.hub.url}/storage/{each['oid']}",
                    -(-each["size"] // PART_BYTES),
                )
                header = {f"{n:05}": f"{href}/{n}?signature=secret" for n in range(1, parts + 1)}
                header = header | {"chunk_size": str(PART_BYTES)} if parts > 1 else {}
                each["actions"] = {"upload": {"href": href, "header": header}}
        return {"objects": objects}

    def store(self, oid, part):
        if not part:
            return self._keep(oid, self.body)
        self.hub.parts[_sha256(self.body)] = self.body
        return self._send(200, headers={"ETag": _sha256(self.body)})

    def join(self, oid):
        parts = json.loads(self.body)["parts"]
        return self._keep(oid, b"".join(self.hub.parts[part["etag"]] for part in parts))

    def _keep(self, oid, content):
        if _sha256(content) != oid:
            raise Refusal(400, "The object is not what its id says")
        self.hub.objects[oid] = content
        return {}

    def commit(self, name, revision):
        repo = self._repo(name, write=True)
        header, *operations = map(json.loads, self.body.splitlines())
        head, title = repo.at(revision), header["value"]["summary"]
        if header["value"].get("parentCommit", head.id) != head.id:
            raise Refusal(412, "A commit has happened since")
        files = dict(head.files)
        for operation in operations:
            self._apply(files, operation["key"], operation["value"])
        commit, page = repo.commit(head, title, files), f"{self.hub.url}/{name}"
        if "create_pr" in self.query:
            repo.pulls[f"refs/pr/{len(repo.pulls) + 1}"] = commit
        else:
            (repo.pulls if revision in repo.pulls else repo.branches)[revision] = commit
        return {
            "commitUrl": f"{page}/commit/{commit.id}",
            "commitOid": commit.id,
            "pullRequestUrl": f"{page}/discussions/{len(repo.pulls)}",
        }

    def _apply(self, files, kind, value):
        if kind == "file":
            files[value["path"]] = base64.b64decode(value["content"])
            self.hub.received.append(files[value["path"]])
        elif kind == "lfsFile" and value["oid"] in self.hub.objects:
            files[value["path"]] = self.hub.objects[value["oid"]]
        elif kind != "deletedFile" or files.pop(value["path"], None) is None:
            raise Refusal(400, f"There is no such file as {value['path']}")

    def branch(self, name, branch):
        repo = self._repo(name, write=True)
        if self.command == "DELETE":
            del repo.branches[branch]
        elif branch in repo.branches:
            raise Refusal(409, "Reference already exists")
        else:
            repo.branches[branch] = repo.at(json.loads(self.body).get("startingPoint", "main"))
        return {}

    def tag(self, name, revision):
        repo, tag = self._repo(name, write=True), json.loads(self.body)["tag"]
        if tag in repo.tags:
            raise Refusal(409, "Tag reference exists already")
        repo.tags[tag] = repo.at(revision)
        return {}

    def resolve(self, name, revision, path):
        commit = self._repo(name).at(revision)
        if path not in commit.files:
            raise Refusal(404, code="EntryNotFound")
        content = commit.files[path][::-1] if self.how == "garble" else commit.files[path]
        self._send_file(content, {"X-Repo-Commit": commit.id})


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
