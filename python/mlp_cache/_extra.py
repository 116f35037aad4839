"""Imported first by every module that users reach and that needs the extra `model`."""

from importlib.util import find_spec

for _name in ("torch", "transformers"):
    if find_spec(_name) is None:
        raise ImportError(f"this part of mlp_cache needs {_name}; pip install 'mlp-cache[model]'")
