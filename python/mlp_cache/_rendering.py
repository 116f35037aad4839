"""Tokenizes documents for the C library, with a Transformers tokenizer."""

import ctypes
import os
from array import array
from typing import Any

from jinja2 import TemplateError

from . import _bridge
from ._errors import MlpCacheError
from ._template import template_options

Turns = list[dict[str, str]]


def _string(text: _bridge.Text) -> str:
    return ctypes.string_at(text.bytes, text.size).decode()


def _turn(message: _bridge.Message) -> dict[str, str]:
    turn = {"role": message.role.decode(), "content": _string(message.content)}
    if message.reasoning.bytes is not None:
        turn["reasoning_content"] = _string(message.reasoning)
    return turn


class Renderer:
    """An exception cannot cross the C library, so it waits in `failure`."""

    def __init__(self, tokenizer: Any, stop_tokens: list[int]) -> None:
        self._tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
        self._template = getattr(tokenizer, "chat_template", None)
        self._stop_tokens = stop_tokens
        self._lent = array("i"), array("B")
        self.failure: BaseException | None = None
        self.callback = _bridge.Renderer(self._render_safely)

    def _ids(self, turns: Turns, is_open: bool, thinking: bool) -> list[int]:
        ids: list[int] = self._tokenizer.apply_chat_template(
            turns,
            chat_template=self._template if isinstance(self._template, str) else None,
            add_generation_prompt=is_open,
            return_dict=False,
            **template_options(self._template, thinking),
        )
        return ids

    def _mark_answers(
        self, turns: Turns, ids: list[int], kinds: "array[int]", thinking: bool
    ) -> None:
        """An answer runs from the end of its turn's header through its stop token."""
        for index, turn in enumerate(turns):
            if turn["role"] != "assistant" or index == 0:
                continue
            opened = self._ids(turns[:index], True, thinking)
            start = len(os.path.commonprefix([opened, ids]))
            end = min(len(self._ids(turns[: index + 1], False, thinking)), len(ids))
            for position in range(start, end):
                kinds[position] = _bridge.KIND_GENERATED
                if ids[position] in self._stop_tokens:
                    break

    def _render(self, job: _bridge.Rendering) -> None:
        if self._tokenizer is None:
            raise MlpCacheError("there is no tokenizer; give one, or documents with input_ids")
        messages = job.turns[: job.turn_count]
        turns = [_turn(each) for each in messages if each.role is not None]
        try:
            ids = (
                self._ids(turns, job.wants_answer, job.thinking)
                if turns
                else self._tokenizer.encode(_string(messages[0].content))
            )
            self._lent = tokens, kinds = array("i", ids), array("B", bytes(len(ids)))
            self._mark_answers(turns, ids, kinds, job.thinking)
        except TemplateError:
            return
        job.tokens, job.kinds, job.length = (
            tokens.buffer_info()[0],
            kinds.buffer_info()[0],
            len(ids),
        )

    def _render_safely(self, job: Any) -> bool:
        try:
            self._render(job.contents)
        except BaseException as error:
            self.failure = error
        return self.failure is None
