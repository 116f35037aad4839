"""Tokenizes documents for the C library, with a Transformers tokenizer."""

import ctypes
import os
from array import array
from functools import cached_property
from typing import Any

from . import _bridge
from ._chat import Chat, RefusedError, Rendered, tokenizer_of
from ._errors import MlpCacheError

KIND_CLOSING = 3  # as in prompts/encoder.h


def _ids(rendered: Rendered, end: int | None = None) -> list[int]:
    tokenizer = tokenizer_of(rendered.reader)
    ids: list[int] = tokenizer.encode(rendered.text(end), add_special_tokens=False)
    return ids


class Renderer:
    """An exception cannot cross the C library, so it waits in `failure`."""

    def __init__(self, reader: Any, stop_tokens: list[int]) -> None:
        self._reader = reader
        self._lent = array("i"), array("B")
        self.stop_tokens = stop_tokens  # with the end of a turn, once there is a conversation
        self.failure: BaseException | None = None
        self.callback = _bridge.Renderer(self._render_safely)

    @cached_property
    def _chat(self) -> Chat:
        chat = Chat(self._reader)
        self.stop_tokens = self.stop_tokens + chat.end_of_turn
        return chat

    def _kinds(self, rendered: Rendered, ids: list[int]) -> "array[int]":
        """An answer runs from the end of its turn's header through its stop token."""
        kinds = array("B", bytes(len(ids)))

        def token_at(byte: int) -> int:
            return len(os.path.commonprefix([_ids(rendered, byte), ids]))

        for first, words_end, limit in rendered.answers:
            start = token_at(first)
            end = min(len(_ids(rendered, words_end)), len(ids)) if words_end > first else start
            stops = (n + 1 for n in range(end, token_at(limit)) if ids[n] in self.stop_tokens)
            for position in range(start, next(stops, end)):
                kinds[position] = _bridge.KIND_GENERATED if position < end else KIND_CLOSING
        return kinds

    def _encode(self, job: _bridge.Rendering) -> "tuple[list[int], array[int]]":
        if self._reader is None:
            raise MlpCacheError("there is no tokenizer; give one, or documents with input_ids")
        messages = job.turns[: job.turn_count]
        if messages[0].role is None:
            text = ctypes.string_at(messages[0].content.bytes, messages[0].content.size).decode()
            ids = tokenizer_of(self._reader).encode(text)
            return ids, array("B", bytes(len(ids)))
        rendered = self._chat.render(messages, job.wants_answer, job.thinking, job.extras)
        ids = _ids(rendered)
        return ids, self._kinds(rendered, ids)

    def _render_safely(self, pointer: Any) -> bool:
        job = pointer.contents
        try:
            ids, kinds = self._encode(job)
            self._lent = array("i", ids), kinds
            job.tokens, job.kinds = (each.buffer_info()[0] for each in self._lent)
            job.length = len(ids)
        except RefusedError:
            pass
        except BaseException as error:
            self.failure = error
        return self.failure is None
