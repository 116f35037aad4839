"""The C library's types and prototypes, as bridge/bridge.h and mlp_cache.h declare them."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, Structure, c_bool, c_char, c_char_p, c_double, c_int, c_size_t, c_void_p
from typing import Any

from ._errors import MlpCacheError, WrongModelError
from ._programs import native_path

KIND_PROMPT, KIND_GENERATED, KIND_IMAGE = range(3)
MAX_AXES = 8
Digest = c_char * 65

_LIBRARY = ctypes.CDLL(str(native_path("lib/libmlpcache-python.so")))
_EXCEPTIONS: dict[int, type[Exception]] = {
    6: WrongModelError,
    7: OSError,
    8: MemoryError,
    9: OSError,
    10: RuntimeError,
}


class _Error(Structure):
    _fields_ = [("status", c_int), ("message", c_char * 1024)]


class Model(Structure):
    _fields_ = [
        *((name, c_char_p) for name in ["name", "revision", "fingerprint", "arithmetic"]),
        *((name, c_size_t) for name in ["width", "layer_count", "vocabulary", "max_tokens"]),
        ("mlp_weights", c_size_t),
    ]


class Tensor(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("axes", c_size_t),
        ("shape", c_size_t * MAX_AXES),
        ("digest", Digest),
    ]


class Work(Structure):
    _fields_ = [("missed", c_size_t), ("audited", c_size_t), ("rows", c_void_p)]


class Text(Structure):
    _fields_ = [("bytes", c_void_p), ("size", c_size_t)]


class Message(Structure):
    _fields_ = [("role", c_char_p), ("content", Text), ("reasoning", Text), ("details", c_void_p)]


class Rendering(Structure):
    _fields_ = [
        ("turns", POINTER(Message)),
        ("turn_count", c_size_t),
        ("extras", c_void_p),
        ("wants_answer", c_bool),
        ("thinking", c_bool),
        ("tokens", c_void_p),
        ("kinds", c_void_p),
        ("length", c_size_t),
    ]


class Document(Structure):
    _fields_ = [
        ("number", c_size_t),
        ("tokens", POINTER(ctypes.c_int32)),
        ("length", c_size_t),
        ("max_new_tokens", c_size_t),
    ]


Renderer = ctypes.CFUNCTYPE(c_bool, POINTER(Rendering))
Note = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


def _plain(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    function = _LIBRARY[f"mlpc_{name}"]
    function.restype, function.argtypes = result, arguments
    return function


def _checked(name: str, *arguments: Any) -> Callable[..., None]:
    """For a function that takes an mlpc_error last."""
    function = _plain(name, c_int, *arguments, POINTER(_Error))

    def call(*values: Any) -> None:
        error = _Error()
        if status := function(*values, error):
            raise _EXCEPTIONS.get(status, MlpCacheError)(error.message.decode(errors="replace"))

    return call


_ADDRESS, _SIZE, _TEXT = c_void_p, c_size_t, c_char_p

hash_tensor = _checked("bridge_hash_tensor", POINTER(Tensor), _TEXT, _ADDRESS)
fingerprint = _checked("bridge_fingerprint", POINTER(Tensor), _SIZE, _TEXT)

open_table = _checked("bridge_open", _TEXT, _TEXT, _TEXT, c_double, c_int, POINTER(_ADDRESS))
close_table = _plain("bridge_close", None, _ADDRESS)
table_of = _plain("bridge_table_of", _ADDRESS, _ADDRESS)
check_model = _checked("bridge_check_model", _ADDRESS, POINTER(Model))
describe = _plain("bridge_describe", _TEXT, _ADDRESS)
begin = _checked("bridge_begin", _ADDRESS, _ADDRESS, _ADDRESS, _SIZE)
look_up = _checked("bridge_look_up", _ADDRESS, _SIZE, _ADDRESS, _ADDRESS, POINTER(Work))
choose = _plain("bridge_choose", c_bool, _ADDRESS, _SIZE, _ADDRESS)
settle = _plain("bridge_settle", None, _ADDRESS, _SIZE, _ADDRESS, POINTER(Work))
audit = _plain("bridge_audit", None, _ADDRESS, _SIZE, _ADDRESS, _SIZE, *[_ADDRESS] * 3)

cuda_create = _checked("cuda_table_create", _ADDRESS, _SIZE, POINTER(_ADDRESS))
cuda_free = _plain("cuda_table_free", None, _ADDRESS)
cuda_workspace_bytes = _plain("cuda_workspace_bytes", _SIZE, _ADDRESS, _SIZE)
cuda_look_up = _checked(
    "cuda_lookup", _ADDRESS, _ADDRESS, _SIZE, c_int, _ADDRESS, _ADDRESS, _SIZE, *[_ADDRESS] * 3
)

capture_open = _checked(
    "bridge_capture_open", POINTER(_TEXT), POINTER(Model), Renderer, Note, POINTER(_ADDRESS)
)
capture_close = _plain("bridge_capture_close", None, _ADDRESS)
capture_has_layer = _plain("bridge_capture_has_layer", c_bool, _ADDRESS, _SIZE)
capture_admit = _plain("bridge_capture_admit", _SIZE, _ADDRESS, POINTER(POINTER(Document)))
capture_answer = _checked("bridge_capture_answer", _ADDRESS, _SIZE, _ADDRESS, _SIZE, POINTER(_SIZE))
capture_record = _checked("bridge_capture_record", _ADDRESS, _SIZE, _SIZE, *[_ADDRESS] * 3)
capture_finish = _checked("bridge_capture_finish", _ADDRESS, POINTER(_TEXT), POINTER(_TEXT))
