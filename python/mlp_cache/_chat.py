"""Conversations for a Transformers tokenizer, in which only the template makes control tokens.

The C library runs the template, since it knows where each byte came from. Where a message spells a
control token, a separator goes into the spelling, and a copy of the tokenizer takes it out again
after it has looked for added tokens.
"""

import copy
import ctypes
import json
import re
import secrets
import weakref
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_bool, c_char_p, c_size_t, c_void_p
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokenizers import AddedToken, normalizers

from ._bridge import Message, Text, _checked, _plain
from ._errors import MlpCacheError

IMAGE_MARK = b"\xfd"


class _ChatText(Structure):
    _fields_ = [
        ("refusal", c_char_p),
        ("text", Text),
        ("sources", POINTER(ctypes.c_uint16)),
        ("answers", POINTER(c_size_t * 3)),
        ("answer_count", c_size_t),
    ]


_open = _checked("bridge_chat_open", c_char_p, c_char_p, POINTER(c_void_p))
_close = _plain("bridge_chat_close", None, c_void_p)
_can_think = _plain("bridge_chat_can_think", c_bool, c_void_p)
_controls = _plain("bridge_chat_controls", c_bool, c_void_p, c_char_p)
_end_of_turn = _plain("bridge_chat_end_of_turn", c_size_t, c_void_p, POINTER(c_char_p), c_size_t)
_render = _checked(
    "bridge_chat_render",
    c_void_p,
    POINTER(Message),
    c_size_t,
    c_void_p,
    c_bool,
    c_bool,
    POINTER(_ChatText),
)


class RefusedError(MlpCacheError):
    """Of one conversation."""


@dataclass
class Rendered:
    reader: Any  # the processor or tokenizer that `text` is for
    utf8: bytes
    cuts: list[int]  # where `separator` goes
    separator: str
    answers: list[tuple[int, ...]]  # in bytes, as mlpc_answer_span

    def text(self, end: int | None = None) -> str:
        """Up to that byte."""
        end = len(self.utf8) if end is None else end
        cuts = [0, *(cut for cut in self.cuts if cut < end), end]
        parts = map(slice, cuts, cuts[1:])
        return self.separator.join(self.utf8[part].decode(errors="ignore") for part in parts)


def tokenizer_of(reader: Any) -> Any:
    return getattr(reader, "tokenizer", reader)


def message(role: str, content: bytes) -> Message:
    """It borrows `content`."""
    return Message(role.encode(), Text(ctypes.cast(c_char_p(content), c_void_p), len(content)))


class Chat:
    def __init__(self, reader: Any) -> None:
        self._reader, tokenizer = reader, tokenizer_of(reader)
        template = reader.chat_template or tokenizer.chat_template
        template = template.get("default") if isinstance(template, dict) else template
        if template is None:
            raise MlpCacheError("the model has no chat template; give raw, for running text")
        listed = list(getattr(tokenizer, "chat_control_tokens", None) or [])
        config = json.dumps(tokenizer.special_tokens_map | {"chat_control_tokens": listed})
        self._handle = c_void_p()
        weakref.finalize(self, _close, self._handle)
        _open(template.encode(), config.encode(), self._handle)
        placeholders = [str(getattr(reader, f"{kind}_token", "")) for kind in ("image", "video")]
        self._ids: dict[bytes, int] = {
            token.content.encode(): number
            for number, token in tokenizer.added_tokens_decoder.items()
            if token.special
            or token.content in placeholders
            or _controls(self._handle, token.content.encode())
        }
        spellings = list(self._ids)
        end = _end_of_turn(self._handle, (c_char_p * len(spellings))(*spellings), len(spellings))
        self.end_of_turn = [self._ids[each] for each in spellings[end : end + 1]]
        self._breakable = [each for each in spellings if len(each.decode()) > 1]
        self._separator = "\U0010fffd" + secrets.token_hex(8)

    @cached_property
    def _guarded(self) -> Any:
        """A copy of the reader that drops separators, and finds no control token after that."""
        reader = copy.deepcopy(self._reader)
        backend = getattr(tokenizer_of(reader), "backend_tokenizer", None)
        if backend is None:
            raise RefusedError("a message spells a control token, which this tokenizer would obey")
        flags = "single_word", "lstrip", "rstrip", "special"
        backend.add_tokens(
            [
                AddedToken(token.content, normalized=False, **{f: getattr(token, f) for f in flags})
                for token in backend.get_added_tokens_decoder().values()
                if token.normalized and token.content.encode() in self._ids
            ]
        )
        steps = [normalizers.Replace(self._separator, ""), backend.normalizer]
        backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])
        return reader

    def _cuts(self, text: bytes, sources: Any) -> list[int]:
        """One within each spelling that is not all the template's, beside a byte that is not."""
        cuts = set()
        for spelling in self._breakable:
            starts = re.finditer(b"(?=%s)" % re.escape(spelling), text) if spelling in text else ()
            for start in (found.start() for found in starts):
                foreign = next((n for n in range(len(spelling)) if sources[start + n]), None)
                if foreign is not None:
                    cut = foreign or len(spelling.decode()[0].encode())
                    self._check_plain(spelling, cut)
                    cuts.add(start + cut)
        return sorted(cuts)

    def _check_plain(self, spelling: bytes, cut: int) -> None:
        broken = spelling[:cut].decode() + self._separator + spelling[cut:].decode()
        ids = tokenizer_of(self._guarded).encode(broken, add_special_tokens=False)
        if self._ids[spelling] in ids:
            raise RefusedError(f"a message spells {spelling.decode()}, which cannot stay text")

    def _normalizing_spells_one(self, text: bytes) -> bool:
        backend = getattr(tokenizer_of(self._reader), "backend_tokenizer", None)
        if backend is None or backend.normalizer is None:
            return False
        normal = backend.normalizer.normalize_str(text.decode()).encode()
        return any(normal.count(each) > text.count(each) for each in self._ids)

    def render(
        self,
        messages: Sequence[Message],
        opens_answer: bool,
        thinks: bool,
        extras: int | None = None,
    ) -> Rendered:
        """`extras` is the address of the tools and variables that the C library has read."""
        if thinks and not _can_think(self._handle):
            raise MlpCacheError(
                "the model's chat template has no thinking mode; leave thinking out"
            )
        made = _ChatText()
        given = (Message * len(messages))(*messages)
        _render(self._handle, given, len(messages), extras, opens_answer, thinks, made)
        if made.refusal:
            raise RefusedError(made.refusal.decode())
        text = ctypes.string_at(made.text.bytes, made.text.size)
        cuts = self._cuts(text, made.sources)
        reader = self._guarded if cuts or self._normalizing_spells_one(text) else self._reader
        answers = [tuple(made.answers[index]) for index in range(made.answer_count)]
        return Rendered(reader, text, cuts, self._separator, answers)
