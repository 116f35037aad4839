"""A small Hugging Face hub on 127.0.0.1, with a second server that stands for its storage."""

import hashlib
import json
import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote


def is_lfs(name):
    return name.endswith((".safetensors", ".bin", ".gguf", ".parquet"))


def etag_of(name, data):
    if is_lfs(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


@dataclass
class Request:
    server: str
    method: str
    file: str
    range: str | None
    authorization: str | None


@dataclass
class Reply:
    code: int
    headers: dict
    body: bytes = b""
    cut_after: int | None = None  # send only so many bytes of the body, and hang up
    stall: bool = False  # stay silent in place of hanging up


# Faults, for MockHub.faults.


def cut_after(size):
    return lambda reply: replace(reply, cut_after=size)


def answer(code, **headers):
    return lambda _: Reply(code, {name.replace("_", "-"): v for name, v in headers.items()})


def flip_a_byte(reply):
    return replace(reply, body=bytes([reply.body[0] ^ 1]) + reply.body[1:])


def stay_silent(_):
    return Reply(0, {}, stall=True)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        hub = self.server.hub
        reply = hub.reply_to(self.server.name, self.command, self.path, self.headers)
        if reply.code:
            self.send_response(reply.code)
            for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(reply.body[: reply.cut_after])
        if reply.stall:
            hub.closed.wait()
        self.close_connection = reply.stall or reply.cut_after is not None

    do_GET = do_HEAD = answer

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, hub, name, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub, self.name = hub, name
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def handle_error(self, *_):
        """Clients hang up on the faults that the tests inject."""


class MockHub:
    def __init__(self, tls=None):
        self.commits = {}  # (repository, revision) -> commit
        self.files = {}  # commit -> {name: bytes}
        self.requests = []
        self.gate = None  # the token that opens every repository, if they are gated
        self.expired = None  # a token that is refused, whatever it asks for
        self.is_mirror = False  # no redirects and no error codes
        self.honours_range = True
        # (method, file) -> functions, each of which alters one reply that has the file's bytes
        self.faults = defaultdict(list)
        self.closed = threading.Event()
        self.front, self.storage = Server(self, "hub", tls), Server(self, "storage", tls)
        self.url = self.front.url

    def close(self):
        self.closed.set()
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()

    def publish(self, repository, files, revision="main"):
        commit = hashlib.sha1(f"{repository} {len(self.files)}".encode()).hexdigest()
        self.files[commit] = {".gitattributes": b"*.safetensors filter=lfs\n", **files}
        self.commits[repository, revision] = self.commits[repository, commit] = commit
        return commit

    def downloads(self, name):
        """The Range header of each GET that reached the storage server."""
        wanted = ("storage", "GET", name)
        return [r.range for r in self.requests if (r.server, r.method, r.file) == wanted]

    def reply_to(self, server, method, path, headers):
        is_listing = path.startswith("/api/")
        repository, _, rest = path.removeprefix("/api")[1:].partition(
            "/revision/" if is_listing else "/resolve/"
        )
        revision, _, name = (unquote(part) for part in rest.partition("/"))
        asked = Request(server, method, name, headers["Range"], headers["Authorization"])
        self.requests.append(asked)
        if self.expired and asked.authorization == f"Bearer {self.expired}":
            return Reply(401, {}, b"expired")
        if repository == "bytes":
            return self.contents(asked, revision)
        commit = self.commits.get((repository, revision))
        if all(known != repository for known, _ in self.commits):
            return self.refusal(401, "RepoNotFound")
        if self.gate and asked.authorization != f"Bearer {self.gate}":
            return self.refusal(403 if asked.authorization else 401, "GatedRepo")
        if commit is None:
            return self.refusal(404, "RevisionNotFound")
        if is_listing:
            return self.listing(commit)
        if name not in self.files[commit]:
            return self.refusal(404, "EntryNotFound", {"X-Repo-Commit": commit})
        if self.is_mirror:
            return self.contents(asked, commit)
        return self.redirect(asked, commit)

    def listing(self, commit):
        if self.is_mirror:
            return Reply(404, {})
        files = [{"rfilename": name} for name in self.files[commit]]
        reply = Reply(200, {}, json.dumps({"id": "", "sha": commit, "siblings": files}).encode())
        faults = self.faults["GET", ""]
        return faults.pop(0)(reply) if faults else reply

    def refusal(self, code, reason, headers=None):
        if self.is_mirror:
            return Reply(404, {})
        return Reply(code, {"X-Error-Code": reason, **(headers or {})}, b"refused")

    def redirect(self, asked, commit):
        name, data = asked.file, self.files[commit][asked.file]
        place = f"/bytes/resolve/{commit}/{quote(name)}"
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{etag_of(name, data)}"'}
        if is_lfs(name):
            headers |= {"X-Linked-Size": len(data), "Location": self.storage.url + place}
            return Reply(302, headers, b"moved")
        return Reply(307, headers | {"Location": place}, b"moved")

    def contents(self, asked, commit):
        data = self.files[commit][asked.file]
        headers = {"X-Repo-Commit": commit, "ETag": f'W/"{etag_of(asked.file, data)}"'}
        reply = Reply(200, {"ETag": '"opaque"'} if asked.server == "storage" else headers, data)
        if asked.range and self.honours_range:
            start = int(asked.range.removeprefix("bytes=").removesuffix("-"))
            reply.headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            reply.code, reply.body = 206, data[start:]
        if faults := self.faults[asked.method, asked.file]:
            return faults.pop(0)(reply)
        return reply
