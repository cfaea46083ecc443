"""Hides secrets in everything that is displayed or saved.

A secret is recognised by its name (a variable, key, attribute or `name=value` inside text) or as
the credentials of a URL. Once seen under such a name, the same text is hidden wherever else it
appears, such as in an error message. `spa.configure` adds names and patterns to the built-in ones.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.literals import shown_string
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
    r"""(?<![\w.-])([\w.-]{2,80})(?:\\?["']\]?)?\s*(?::\s*str\s*=|==?|:)\s*"""
)
_NAME_IN_PAIR = re.compile(r"""\(["']([\w.-]{2,80})["'],\s*""")
_QUOTED = re.compile(r"""[bfr]{0,2}(\\?["'])\1?\1?((?:(?!\1)(?:\\.|.))*)""")
_UNQUOTED = re.compile(r"""((?i:bearer|basic|token) +)?[^\s,;&)}\]'"]+""")
_BEARER = re.compile(r"(?<=\bBearer )[\w.~+/=-]{8,}")
_GIVES_NOTHING_AWAY = ("None", "True", "False")
_NAME_OR_GLOB = re.compile(r"(?!\d)[\w*]+")


@dataclass
class _Added:
    names: tuple[re.Pattern[str], ...] = ()
    patterns: tuple[re.Pattern[str], ...] = ()


_added = _Added()


def also_mask(rules: Iterable[object]) -> None:
    """Use these names and patterns as well as the built-in ones, in place of any added before."""
    names, patterns = [], []
    for rule in rules:
        if isinstance(rule, str) and _NAME_OR_GLOB.fullmatch(rule):
            words = re.escape(_in_snake_case(rule)).replace(r"\*", ".*")
            names.append(re.compile(rf"(?<![^\W_]){words}(?![^\W\d_])"))
        else:
            patterns.append(_pattern(rule))
    _added.names, _added.patterns = tuple(names), tuple(patterns)
    is_secret_name.cache_clear()


def _pattern(rule: object) -> re.Pattern[str]:
    if isinstance(rule, re.Pattern) and isinstance(rule.pattern, str):
        return rule
    if not isinstance(rule, str) or not rule:
        raise BadOption(
            f'To mask, give a name such as "ssn" or a regular expression, not {rule!r}.'
        )
    try:
        return re.compile(rule)
    except re.error as error:
        raise BadOption(f"{rule!r} is neither a name nor a regular expression: {error}.") from None


def has_added_rules() -> bool:
    return bool(_added.names or _added.patterns)


def _in_snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).lower()


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words, bare = _in_snake_case(name), name.strip("'\"")
    return any(each.search(words) for each in (_SECRET_NAME, *_added.names)) or bool(
        bare and any(each.fullmatch(bare) for each in _added.patterns)
    )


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
                spans += [] if bare[0] in _GIVES_NOTHING_AWAY else [bare.span()]
    return spans


def is_secret_pair(first: object) -> bool:
    """Whether a pair that starts so is one such as `("Authorization", "...")`."""
    return isinstance(first, str) and len(first) < 40 and " " not in first and is_secret_name(first)


def _secret_children(sketch: Sketch) -> list[bool]:
    kind, _, _, children, _ = sketch
    if kind == "sequence" and len(children) == 2:
        first_kind, _, first, _, _ = children[0][1]
        return [False, first_kind == "str" and is_secret_pair(first)]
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
        spans += [match.span() for each in _added.patterns for match in each.finditer(text)]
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

    def learn_shown(self, preview: Preview, name: str = "") -> None:
        """As `learn`, for a value of which only a preview is left."""
        self.learn(_sketch_of(preview), name)

    def again(self, preview: Preview, name: str = "") -> Preview:
        """Mask a preview that was made under fewer rules."""
        return self.preview(_sketch_of(preview), name)


def _sketch_of(preview: Preview) -> Sketch:
    """A sketch that gives this preview."""
    name, text, size = preview.type, preview.text, preview.size
    children = tuple((label, _sketch_of(child)) for label, child in preview.children)
    if name == "str" and (string := shown_string(preview)) is not None:
        # One that was masked before is shorter than its size says, and yet not cut.
        return "str", name, string, (), size if text.endswith("…") or MASK not in text else None
    opening = text.removeprefix(name)[:1]
    if not children or size is None or opening not in ("(", "[", "{"):
        return "object" if children else "atom", name, text, children, size
    brackets = (name if text.startswith(name) else "") + opening + text[-1]
    if opening == "{" and name != "set":
        return "mapping", name, brackets, children, size
    return "fields" if brackets == f"{name}()" else "sequence", name, brackets, children, size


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
