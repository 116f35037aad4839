"""Runs tests/tools/tokenize.c, and draws the awkward text that the tokenizer's tests feed it."""

import json
import random
import struct
import subprocess
import unicodedata
from array import array

FRAGMENTS = [
    *["the", " card", "Where", " is my", "I'm", "DON'T", "we'll", "it'\u017f", "_", "x", "..."],
    *[" ", "  ", "   ", "\t", "\n", "\n\n", "\r\n", " \n ", "\v", "\f", "\x1c", "\x1f", "\x85"],
    *["\xa0", "\u1680", "\u180e", "\u2003", "\u200b", "\u200d", "\u2028", "\u3000", "\ufeff"],
    *["7", "2024", "3.14159", "  12", "½", "²", "Ⅷ", "٣٤", "Ⓐ", "\0", "\x04", "\x13", "\x7f"],
    *["café", "cafe\u0301", "\u0323\u0307", "q\u0307\u0323", "\u212b", "\u0958", "\u0344", "ß"],
    *[
        "我的卡在哪里",
        "カード",
        "한글",
        "\u1100\u1161\u11a8",
        "가\u11a7",
        "नमस्ते",
        "مرحبا",
        "Ġ",
        "\xad",
    ],
    *["😀", "👩‍👩‍👧", "🇫🇷", "❤️", "\ufffd", "\U0010ffff", "\U00040000", "<", "|>", "<|im_"],
]


class Refused(Exception):
    """The driver failed with a message."""


def random_character(generator):
    """One that Unicode 3.2 had, so that every library's tables agree on it."""
    while True:
        character = chr(generator.randrange(generator.choice([0x80, 0x800, 0x3400, 0x22000])))
        if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs"):
            return character


def random_texts(count, tokens=(), seed=0):
    generator = random.Random(seed)

    def piece():
        draw = generator.random()
        if draw < 0.15 and tokens:
            return generator.choice(tokens)
        return generator.choice(FRAGMENTS) if draw < 0.8 else random_character(generator)

    return ["".join(piece() for _ in range(generator.randrange(16))) for _ in range(count)]


def pack(records):
    return b"".join(struct.pack("<I", len(record)) + record for record in records)


def unpack(series):
    offset = 0
    while offset < len(series):
        (size,) = struct.unpack_from("<I", series, offset)
        offset += 4 + size
        yield series[offset - size : offset]


class Driver:
    def __init__(self, build, folder):
        self.program = build / "tests/tools/tokenize"
        self.folder = folder

    def run(self, command, records, *arguments):
        result = subprocess.run(
            [self.program, command, self.folder, *arguments],
            input=pack(records),
            capture_output=True,
            timeout=60,
        )
        if result.returncode == 2:
            raise Refused(result.stderr.decode())
        assert result.returncode == 0, result.stderr.decode()
        return list(unpack(result.stdout))

    def encode(self, texts, add_special=False):
        command = "encode-document" if add_special else "encode"
        return [list(array("i", ids)) for ids in self.run(command, map(str.encode, texts))]

    def decode(self, sequences):
        records = [array("i", ids).tobytes() for ids in sequences]
        return [text.decode() for text in self.run("decode", records)]

    def token_bytes(self, sequences):
        return self.run("bytes", [array("i", ids).tobytes() for ids in sequences])

    def ask(self, command, jobs, *arguments):
        records = [json.dumps(job).encode() for job in jobs]
        return [json.loads(result) for result in self.run(command, records, *arguments)]

    def render(self, jobs, *choice):
        """Each job has the keywords of apply_chat_template."""
        return self.ask("render", jobs, *choice)

    def chat(self, jobs, *choice):
        return self.ask("chat", jobs, *choice)
