"""Starts `mlp-cache serve` on a free loopback port, and talks to it."""

import http.client
import json
import random
import re
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import openai
from engine_support import json_lines, make_tokenizer
from prometheus_client.parser import text_string_to_metric_families
from tiny_models import make_llama

CHAT = "/v1/chat/completions"
SYSTEM = "You can change it at any cash machine."
WORDS = ["Where", "is", "my", "card?", "PIN", "change"]


def user(content):
    return [{"role": "user", "content": content}]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Server:
    def __init__(self, process):
        self.process = process
        self.notes = ""
        while not (found := re.search(r"http://127\.0\.0\.1:(\d+)/v1", self.notes)):
            line = process.stderr.readline()
            assert line, self.notes
            self.notes += line
        self.url, self.port = found[0], int(found[1])
        self.client = openai.OpenAI(base_url=self.url, api_key="unused", max_retries=0)

    def ask(self, messages, **options):
        messages = user(messages) if isinstance(messages, str) else messages
        return self.client.chat.completions.create(model="any", messages=messages, **options)

    def text(self, messages, stream=False, **options):
        reply = self.ask(messages, stream=stream, **options)
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        return reply.choices[0].message.content

    def send(self, body=None, path=CHAT, method="POST", headers=None):
        """The status and the body of the reply."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        body = json.dumps(body) if isinstance(body, dict) else body
        try:
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()

    def refusal(self, body, status=400, **options):
        code, text = self.send(body, **options)
        assert code == status, text
        return json.loads(text)["error"]["message"]

    def begin(self, body, missing=0):
        """A socket that has sent a request, but for its last `missing` bytes."""
        data = json.dumps(body).encode()
        head = f"POST {CHAT} HTTP/1.1\r\nHost: test\r\nContent-Length: {len(data)}\r\n\r\n"
        line = socket.create_connection(("127.0.0.1", self.port))
        line.sendall(head.encode() + data[: len(data) - missing])
        return line

    def metric(self, name, *labels):
        families = text_string_to_metric_families(self.send(path="/metrics", method="GET")[1])
        samples = [sample for family in families for sample in family.samples]
        named = [sample for sample in samples if sample.name == f"mlp_cache_{name}"]
        assert named, name
        return sum(each.value for each in named if set(labels) <= set(each.labels.values()))

    def resident_bytes(self, key="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{key}:\s*(\d+)", status)[1]) * 1024


@contextmanager
def serving(cli, *flags, env=None):
    """On leaving, the server is interrupted, and `report` is its JSON."""
    command = [cli.path, "serve", "--port", "0", "--json", *map(str, flags)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=cli.environment | (env or {}), **pipes) as process:
        try:
            server = Server(process)
            yield server
            server.client.close()
            process.terminate()
            report, notes = process.communicate(timeout=60)
            assert process.returncode == 0, notes
            server.report, server.notes = json.loads(report), server.notes + notes
        finally:
            process.kill()


class Talker:
    """A chat model with random weights that never stops by itself."""

    def __init__(self, folder):
        self.folder, self.tokenizer = folder, make_tokenizer()
        self.tokenizer.save_pretrained(folder)
        self.model = make_llama(vocab_size=len(self.tokenizer), max_position_embeddings=1 << 18)
        self.model.lm_head.weight.data[self.tokenizer.eos_token_id] = 0
        self.model.save_pretrained(folder)

    def bias(self, text, bias):
        """For `logit_bias`: every token that has one of these characters."""
        spellings = {n: self.tokenizer.decode(n) for n in range(len(self.tokenizer))}
        return {n: bias for n, spelling in spellings.items() if set(spelling) & set(text)}


class Desk:
    """Such a model with a table."""

    def __init__(self, cli, folder):
        self.cli, self.model, self.cache = cli, folder / "desk", folder / "cache"
        self.flags = ["--cache", self.cache, "--max-new-tokens", 12]
        Talker(self.model)
        self.build(self.cache)

    def build(self, cache, tau=0.1):
        draw = random.Random(0)
        lines = "".join(" ".join(draw.choices(WORDS, k=4)) + "\n" for _ in range(300))
        flags = ["-m", self.model, "-f", "-", "--system", SYSTEM, "--max-new-tokens", 12]
        self.cli(
            "build", *flags, "--regions", 16, "--tau", tau, "--force", "-o", cache, input=lines
        )

    def run(self, conversations, *flags):
        lines = json_lines({"messages": each} for each in conversations)
        return self.cli.json("run", "-f", "-", *(flags or ["--cache", self.cache]), input=lines)

    def texts(self, questions, *flags):
        return [each["text"] for each in self.run(map(user, questions), *flags)["results"]]
