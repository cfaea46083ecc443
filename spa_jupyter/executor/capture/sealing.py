"""Seals a checkpoint for the trip inside an error's text, which Spark copies into its logs.

Encrypt, then MAC. A worker has only the standard library, so the cipher is SHAKE-256 in place of
a stream cipher, keyed with a fresh nonce. The driver unpickles nothing that fails the MAC.
"""

import base64
import hashlib
import hmac
import os
import pickle
import re
import zlib
from typing import Any

OPENING = "[spa-sealed:"
SEAL = re.compile(r"\[spa-sealed:([A-Za-z0-9+/=]*)\]?")
_NONCE, _TAG = 16, 32


def seal(payload: object, key: bytes) -> str:
    nonce = os.urandom(_NONCE)
    body = nonce + cipher(zlib.compress(pickle.dumps(payload)), key, nonce)
    return f"{OPENING}{base64.b64encode(body + _tag(body, key)).decode()}]"


def unseal_all(text: str, key: bytes) -> list[Any]:
    """The payloads in `text` that were sealed with `key`. Cut and foreign ones are passed over."""
    payloads = []
    for encoded in dict.fromkeys(SEAL.findall(text)):
        try:
            sealed = base64.b64decode(encoded)
        except ValueError:
            continue
        body, tag = sealed[:-_TAG], sealed[-_TAG:]
        if hmac.compare_digest(tag, _tag(body, key)):
            compressed = cipher(body[_NONCE:], key, body[:_NONCE])
            payloads.append(pickle.loads(zlib.decompress(compressed)))
    return payloads


def _tag(body: bytes, key: bytes) -> bytes:
    return hmac.digest(hmac.digest(key, b"mac", "sha256"), body, "sha256")


def cipher(data: bytes, key: bytes, nonce: bytes) -> bytes:
    """Encrypts, and decrypts. A key must never meet the same nonce with other data."""
    stream = hashlib.shake_256(hmac.digest(key, b"cipher", "sha256") + nonce).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
