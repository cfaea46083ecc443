"""Hides secrets in everything that is displayed or saved.

A secret is recognised by its name (a variable, key, attribute or `name=value` inside text) or as
the credentials of a URL. Once seen under such a name, the same text is hidden wherever else it
appears, such as in an error message.
"""

import re
from functools import lru_cache
from typing import Any

from spa_jupyter.model.values import Preview

MASK = "•••"

Sketch = tuple[str, str, str, tuple[tuple[str, Any], ...], int | None]
"""Kind, type name, text, labelled children and size, as `executor.sketches` makes them."""

_SUMMARY_LENGTH = 400
# Shorter values occur in ordinary text by chance, so they are hidden only under their own name.
_SHORTEST_TRACKED_SECRET = 6

_SECRET_NAME = re.compile(
    r"passw(or)?d|passphrase|secret(?!ar)|credential|authori[sz]ation"
    r"|(api|access|private|account|signing|encryption|license|ssh)_?key(?!word)"
    r"|(?<![a-z])(pwd|auth|bearer|cookies?|jwt|dsn|sig|(db|user|smtp)_?pass)(?![a-z])"
    r"|token(?![a-z])|session_?id|connection_?string"
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]")
_URL_CREDENTIALS = re.compile(
    r"(?<=://)[^\s/'\"]+(?=@)|(?<=://)[^\s/:'\"]*:(?!\d+/)[^\s@'\"]+(?=@)"
)
_NAME_AND_SIGN = re.compile(
    r"""(?<![\w.-])([\w.-]{3,80})(?:\\?["']\]?)?\s*(?::\s*str\s*=|==?|:)\s*"""
)
_NAME_IN_PAIR = re.compile(r"""\(["']([\w.-]{3,80})["'],\s*""")
_QUOTED = re.compile(r"""[bfr]{0,2}(\\?["'])\1?\1?((?:(?!\1)(?:\\.|.))*)""")
_UNQUOTED = re.compile(r"""((?i:bearer|basic|token) +)?[^\s,;&)}\]'"]+""")
_BEARER = re.compile(r"(?<=\bBearer )[\w.~+/=-]{8,}")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(_WORD_BREAK.sub("_", name).lower()) is not None


def _secret_spans(text: str, *, quoted_only: bool) -> list[tuple[int, int]]:
    spans = [match.span() for match in _URL_CREDENTIALS.finditer(text)] if "://" in text else []
    if "Bearer " in text:
        spans += [match.span() for match in _BEARER.finditer(text)]
    for pattern in (_NAME_AND_SIGN, _NAME_IN_PAIR):
        for name in pattern.finditer(text):
            if not is_secret_name(name[1]):
                continue
            if quoted := _QUOTED.match(text, name.end()):
                spans.append(quoted.span(2))
            elif not quoted_only and (bare := _UNQUOTED.match(text, name.end())):
                spans.append(bare.span())
    return spans


def _is_secret_pair(kind: str, children: tuple[tuple[str, Sketch], ...]) -> bool:
    """Whether this is a pair such as `("Authorization", "...")`."""
    if kind != "sequence" or len(children) != 2:
        return False
    first_kind, _, name, _, _ = children[0][1]
    return first_kind == "str" and len(name) < 40 and " " not in name and is_secret_name(name)


def _secret_children(sketch: Sketch) -> list[bool]:
    kind, _, _, children, _ = sketch
    if _is_secret_pair(kind, children):
        return [False, True]
    return [kind != "sequence" and is_secret_name(label) for label, _ in children]


class Masker:
    """Masks text and values, and remembers the secrets that it has been shown."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def learn(self, sketch: Sketch, name: str = "") -> None:
        """Remember the secrets in a value, so that they are hidden in other values too."""
        self._learn(sketch, is_secret_name(name))

    def _learn(self, sketch: Sketch, secret: bool) -> None:
        kind, _, text, children, _ = sketch
        if secret and kind in ("str", "atom"):
            bare = text[2:-1] if kind == "atom" and text.startswith(("b'", 'b"')) else text
            self._remember(bare)
            self._remember(bare.removeprefix("Bearer ").removeprefix("Basic "))
        elif kind == "str":
            for start, end in _secret_spans(text, quoted_only=False):
                self._remember(text[start:end])
        for (_, child), named in zip(children, _secret_children(sketch), strict=True):
            self._learn(child, secret or named)

    def _remember(self, secret: str) -> None:
        if len(secret) >= _SHORTEST_TRACKED_SECRET:
            self._secrets.update((secret, repr(secret)[1:-1]))

    def text(self, text: str) -> str:
        return self._hide(text, is_code=False)

    def source(self, code: str) -> str:
        """Mask code and keep every column in place, so that highlights still fit."""
        return self._hide(code, is_code=True)

    def _hide(self, text: str, *, is_code: bool) -> str:
        spans = _secret_spans(text, quoted_only=is_code)
        for secret in self._secrets:
            start = text.find(secret)
            while start >= 0:
                spans.append((start, start + len(secret)))
                start = text.find(secret, start + len(secret))
        pieces, position = [], 0
        for start, end in sorted(spans):
            if end <= max(start, position):
                continue
            if is_code:
                start = max(start, position)
                pieces += [text[position:start], re.sub(r".", MASK[0], text[start:end])]
            elif start >= position:
                pieces += [text[position:start], MASK]
            position = end
        return "".join(pieces) + text[position:]

    def preview(self, sketch: Sketch, name: str = "") -> Preview:
        return self._preview(sketch, is_secret_name(name))

    def _preview(self, sketch: Sketch, secret: bool) -> Preview:
        kind, type_name, text, children, size = sketch
        # That a password is None is often the very bug, and gives nothing away.
        if secret and type_name not in ("NoneType", "bool"):
            return Preview(type_name, MASK)
        shown = tuple(
            (self.text(label), self._preview(child, named))
            for (label, child), named in zip(children, _secret_children(sketch), strict=True)
        )
        if kind == "str":
            text = repr(self.text(text)) + ("…" if size and size > len(text) else "")
        elif kind in ("sequence", "mapping", "fields"):
            text = _summary(kind, text, shown, size or 0)
        elif any(
            child.text == MASK and _is_untracked(raw)
            for (_, child), (_, raw) in zip(shown, children, strict=True)
        ):
            text = f"<{type_name}>"  # its repr may hold a secret too short to search for
        else:
            text = self.text(text)
        return Preview(type_name, text, shown, size)


def _is_untracked(sketch: Sketch) -> bool:
    return len(sketch[2]) < _SHORTEST_TRACKED_SECRET


def _summary(kind: str, brackets: str, children: tuple[tuple[str, Preview], ...], size: int) -> str:
    """Write a collection from its masked children; its own repr would show their secrets."""
    joint = {"mapping": ": ", "fields": "="}.get(kind)
    starts_late = kind == "sequence" and bool(children) and children[0][0] != "0"
    parts, length = ["…"] if starts_late else [], 0
    for label, child in children:
        if length > _SUMMARY_LENGTH:
            break
        text = child.text[:_SUMMARY_LENGTH] + ("…" if len(child.text) > _SUMMARY_LENGTH else "")
        parts.append(f"{label}{joint}{text}" if joint else text)
        length += len(parts[-1]) + 2
    if len(parts) - starts_late < size:
        parts.append("…")
    lone_comma = "," if brackets == "()" and size == 1 and children else ""
    return f"{brackets[:-1]}{', '.join(parts)}{lone_comma}{brackets[-1]}"
