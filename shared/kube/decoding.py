"""JSON decoding that one absurdly nested object cannot break."""

import re
from typing import Any

import orjson

# orjson reads 1,024 levels and writes 255. What is cut off here can therefore be read, but never written back.
_DEEPEST = 512
_STRUCTURE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)


def loads(text: bytes | bytearray) -> Any:
    """Decode JSON, or raise ValueError. Kubernetes stores 10,000 levels of nesting, and the deepest become null."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" not in error.msg and "recursion" not in error.msg:
            raise
    kept, start, depth = [], 0, 0
    for token in _STRUCTURE.finditer(text):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST:
                kept += [text[start : token.start()], b"null"]
            elif depth > 20 * _DEEPEST:
                raise ValueError("it is nested more deeply than Kubernetes allows")
        elif token[0] in (b"]", b"}"):
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return orjson.loads(b"".join([*kept, text[start:]]))
