"""The secrets that have been seen, and where they turn up again: whole, escaped or in part."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import quote, quote_plus, unquote

from spa_jupyter.model.masking.names import changes_of_kind, is_word_or_number
from spa_jupyter.model.masking.patterns import Span

SHORTEST_DISTINCT = 6
"""A shorter text occurs inside others by chance, so it is looked for only as a word of its own."""
# A part of a secret may be an ordinary value too, as a user's name is of a poor password.
_SHORTEST_RANDOM_PART, _SHORTEST_PART = 8, 16
_LONGEST = 20_000
_WORD_START = re.compile(r"(?<![^\W_])\S|(?<=\\[nrt])\S")
_QUOTES = ("'", '"')


class KnownSecrets:
    """A search takes no longer for there being many."""

    def __init__(self) -> None:
        self._whole: set[str] = set()
        self._pieces: set[str] = set()
        self._has_short = False
        self._phrases: set[str] = set()

    def __len__(self) -> int:
        return len(self._whole) + len(self._phrases)

    def __contains__(self, text: str) -> bool:
        return text in self._whole

    def add(self, secret: str) -> None:
        secret = secret[:_LONGEST]
        if secret in self._whole or not any(map(str.isalnum, secret)):
            return
        for form in _forms(secret):
            self._whole.add(form)
            self._pieces.update(_pieces(form))
            self._has_short |= len(form) < SHORTEST_DISTINCT

    def add_phrase(self, phrase: str) -> None:
        """One of a few texts that are hidden only whole, as much in them is no secret."""
        self._phrases.add(phrase)

    def phrases(self, text: str) -> Iterator[Span]:
        for phrase in list(self._phrases):
            yield from (match.span() for match in re.finditer(re.escape(phrase), text))
            # A long message is cut.
            if len(phrase) > _SHORTEST_PART and (at := text.rfind(phrase[:_SHORTEST_PART])) >= 0:
                yield from [(at, len(text))] if phrase.startswith(text[at:]) else []

    def spans(self, text: str, *, short: bool) -> Iterator[Span]:
        if self._pieces:
            yield from self._long(text)
        if short and self._has_short:
            yield from self._short(text)

    def _long(self, text: str) -> Iterator[Span]:
        starts = [at for at, piece in enumerate(_pieces(text)) if piece in self._pieces]
        breaks = [n for n, (one, next_) in enumerate(pairwise(starts), 1) if next_ > one + 1]
        for first, after in pairwise([0, *breaks, len(starts)] if starts else []):
            start, end = starts[first], starts[after - 1] + SHORTEST_DISTINCT
            if self._gives_away(text[start:end]):
                yield start, end

    def _gives_away(self, part: str) -> bool:
        if len(part) >= _SHORTEST_PART:
            return True
        if len(part) >= _SHORTEST_RANDOM_PART and changes_of_kind(part) > 2:
            return True
        return any(
            part[start:end] in self._whole
            for start in range(len(part))
            for end in range(start + SHORTEST_DISTINCT, len(part) + 1)
        )

    def _short(self, text: str) -> Iterator[Span]:
        for match in _WORD_START.finditer(text):
            start = match.start()
            for end in range(start + 1, min(start + SHORTEST_DISTINCT, len(text) + 1)):
                if (word := text[start:end]) not in self._whole or text[end : end + 1].isalnum():
                    continue
                is_quoted = text[start - 1 : start] in _QUOTES and text[end : end + 1] in _QUOTES
                if is_quoted or len(word) > (3 if word.isdigit() else 2):
                    yield start, end


def _pieces(text: str) -> Iterator[str]:
    return (text[at : at + SHORTEST_DISTINCT] for at in range(len(text) - SHORTEST_DISTINCT + 1))


def _forms(secret: str) -> set[str]:
    """As Python, JSON, SQL and URLs write it."""
    forms = {secret}
    if not (secret.isascii() and secret.isalnum()):
        encoded = secret.encode(errors="replace")
        forms |= {repr(secret)[1:-1], repr(encoded)[2:-1], json.dumps(secret)[1:-1]}
        forms |= {secret.replace("'", "\\'"), secret.replace("'", "''"), secret.replace('"', '""')}
        forms |= {secret.strip(), quote(encoded, safe=""), quote_plus(encoded), unquote(secret)}
    if not is_word_or_number(secret):
        forms |= {secret.lower(), secret.upper()}
    return forms
