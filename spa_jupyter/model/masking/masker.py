"""Hides secrets in text and in values.

A secret is recognised by its name, its shape or its column. Once seen, the same text is hidden
wherever else it appears, such as in an error message.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from spa_jupyter.model.masking.columns import DELIMITERS, Header, fields_of, header_in, header_of
from spa_jupyter.model.masking.names import (
    ADDED,
    can_name_a_pair,
    changes_of_kind,
    counts_word,
    hides,
    is_count_of,
    is_label,
    is_labelled,
    is_word_or_number,
    secrecy_of,
)
from spa_jupyter.model.masking.patterns import (
    PEM_BEGIN,
    PEM_END,
    Passphrase,
    Span,
    leaves_of,
    secret_arguments,
    secret_spans,
)
from spa_jupyter.model.values import Preview, shown_string

MASK = "•••"

Sketch = tuple[str, str, str, tuple[tuple[str, Any], ...], int | None]
"""Kind, type name, text, labelled children and size, as `executor.capture.previews` makes them."""

_SUMMARY_LENGTH = 400
_MOST_HEADERS = 50
_LONGEST_PASSPHRASE = 40
_MOST_UNNAMED = 5000
_BOXED = re.compile(r"np\.\w+\('?(.*?)'?\)")
_COLLECTIONS = ("sequence", "mapping", "fields")
_SCHEME = re.compile(r"^(?i:bearer|basic|token) +")
_BASE64 = re.compile(r"[A-Za-z0-9+/=]+")
SHORTEST_DISTINCT = 6
"""A shorter text occurs inside others by chance, so it is looked for only as a word of its own."""
# A part of a secret may be an ordinary value too, as a user's name is of a poor password.
_SHORTEST_RANDOM_PART, _SHORTEST_PART = 8, 16
_LONGEST_SECRET = 20_000
_WORD_START = re.compile(r"(?<![^\W_])\S|(?<=\\[nrt])\S")
_QUOTES = ("'", '"')


def _bare(sketch: Sketch) -> str:
    kind, _, text, _, _ = sketch
    is_bytes = kind == "atom" and text.startswith(("b'", 'b"'))
    return text.removesuffix("…")[2:-1] if is_bytes else text


def _texts(sketch: Sketch) -> Iterator[str]:
    if sketch[0] not in _COLLECTIONS:
        yield _bare(sketch)
    for _, child in sketch[3]:
        yield from _texts(child)


def _is_secret(name: str, sketch: Sketch) -> bool:
    # That a password is None is often the very bug, and gives nothing away.
    secrecy = secrecy_of(name)
    return (
        bool(secrecy) and sketch[1] not in ("NoneType", "bool") and hides(secrecy, _texts(sketch))
    )


def _follows_its_name(first: Sketch, second: Sketch) -> bool:
    name = _bare(first)
    if first[0] != "str" and first[1] != "bytes":
        return False
    if not secrecy_of(name) or not can_name_a_pair(name):
        return False
    return not (second[0] == "atom" and is_count_of(name, second[2])) and _is_secret(name, second)


def _strings(sketch: Sketch) -> list[str]:
    """Those of a sequence that holds nothing else."""
    kind, _, _, children, _ = sketch
    are_strings = kind == "sequence" and all(child[0] == "str" for _, child in children)
    return [child[2] for _, child in children] if are_strings else []


class Masker:
    """Masks text and values, and remembers the secrets that it has been shown."""

    def __init__(self) -> None:
        self._known = KnownSecrets()
        self._headers: dict[Header, None] = {}
        self._columns: set[tuple[str, Sketch]] = set()
        self._secret_headers: tuple[object, list[Header]] = None, []

    @property
    def version(self) -> tuple[int, ...]:
        """It changes whenever more might be hidden."""
        return ADDED.version, len(self._known), len(self._headers)

    @property
    def knows_secrets(self) -> bool:
        return bool(self._known or self._headers_with_secrets())

    def with_same_columns(self) -> "Masker":
        """One that knows the headers that this one does, and none of its secrets."""
        other = Masker()
        other._headers = dict(self._headers)
        return other

    def learn(self, sketch: Sketch, name: str = "") -> None:
        """Remember the secrets in a value, so that they are hidden in other values too."""
        self._learn(sketch, _is_secret(name, sketch), within=False)

    def _learn(self, sketch: Sketch, named: bool, *, within: bool) -> None:
        kind, type_name, _, children, _ = sketch
        if kind not in _COLLECTIONS and type_name not in ("NoneType", "bool"):
            text = _bare(sketch)
            if kind != "object" and (named or (within and _is_distinct(text))):
                self.learn_secret(text)
            self._learn_text(text, ragged=False)
        if kind == "sequence" and children and children[0][0] == "0":
            self.learn_table(children[0][1], [child for _, child in children[1:2]])
        for (_, child), secret in zip(children, self._secret_children(sketch), strict=True):
            self._learn(child, secret, within=within or named)

    def _learn_text(self, text: str, *, ragged: bool) -> None:
        for span in secret_spans(text):
            start, end = span
            value = text[start:end]
            if isinstance(span, Passphrase):  # its words may be ordinary ones
                if len(value) <= _LONGEST_PASSPHRASE:
                    self.learn_secret(value)
                continue
            if value[:1] not in ("[", "{", "(", "<") or text[start - 1] in "\"'":
                self.learn_secret(value)
            for part in filter(_is_distinct, leaves_of(re.sub("[&;]|</?\\w+>", " ", value))):
                self.learn_secret(part)
        for start, end in self._column_spans(text, ragged):
            self.learn_secret(text[start:end])

    def learn_secret(self, secret: str) -> None:
        if MASK[0] not in secret:
            self._known.add(_SCHEME.sub("", secret))

    def learn_phrase(self, phrase: str) -> None:
        """Hide this in messages, as it holds a secret somewhere. Its parts stay elsewhere."""
        self._known.add_phrase(phrase)

    def learn_column(self, sketch: Sketch, name: str) -> None:
        """As `learn`, under a name that no preview will keep, and that a later rule may match."""
        secret = _is_secret(name, sketch) or self._is_in_secret_place(name, sketch)
        self._learn(sketch, secret, within=False)
        if len(self._columns) < _MOST_UNNAMED:
            self._columns.add((name, sketch))

    def learn_columns_of(self, other: "Masker") -> None:
        """Under the rules of now."""
        self._headers.update(other._headers)
        for name, sketch in list(other._columns):
            self.learn(sketch, name)

    def learn_header(self, header: Header | None) -> None:
        """From now on, hide the secret columns of the lines that fit it."""
        if header and (len(self._headers) < _MOST_HEADERS or header.has_secrets):
            self._headers[header] = None

    def learn_table(self, first: Sketch, rest: Sequence[Sketch]) -> None:
        """Take the first record for a header, if it could be that of those that follow."""
        if first[0] == "str" and (header := header_in(first[2])):
            fits = any(header.delimiter in each[2] for each in rest if each[0] == "str")
        elif header := header_of(_strings(first)):
            # Pairs are settings, more often than rows.
            fits = len(header.names) > 2 and any(each[4] == first[4] for each in rest)
        if header and fits and header.has_secrets:
            self.learn_header(header)

    def learn_lines(self, records: Iterable[Sketch]) -> None:
        """Learn from neighbouring records, of which those that are text may be a file's lines."""
        lines = [_bare(each) for each in records if each[1] in ("str", "bytes")]
        for line in lines if self._known else ():
            self._learn_column_of_secret(line)
        for line in lines if self._headers else ():
            self._learn_text(line, ragged=True)
        for marker, order in ((PEM_BEGIN, lines), (PEM_END, lines[::-1])):
            is_key = False
            for line in order:
                if is_key and _BASE64.fullmatch(line.strip()):
                    self.learn_secret(line.strip())
                elif "-----" in line:
                    is_key = bool(marker.search(line))

    def _learn_column_of_secret(self, line: str) -> None:
        """Where one line's field is known to be a secret, that of the lines like it is one too."""
        for delimiter in (each for each in DELIMITERS if each in line):
            fields = [line[start:end] for start, end in fields_of(line, delimiter)]
            known = [text in self._known and fields.count(text) == 1 for text in fields]
            is_explained = any(self._column_spans(line, ragged=True)) or secret_spans(line)
            if len(fields) > 1 and any(known) and not is_explained:
                names = tuple("secret" if each else "" for each in known)
                self.learn_header(Header(names, delimiter))

    def _headers_with_secrets(self) -> list[Header]:
        version = ADDED.version, len(self._headers)
        if self._secret_headers[0] != version:
            self._secret_headers = version, [h for h in list(self._headers) if h.has_secrets]
        return self._secret_headers[1]

    def _column_spans(self, text: str, ragged: bool) -> Iterator[Span]:
        headers, lines = self._headers_with_secrets(), text.split("\n")
        if lines[1:] and (own := header_in(lines[0])) and own.has_secrets:
            headers, ragged = [own], True
        position = 0
        for line in lines if headers else ():
            found = [span for header in headers for span in header.spans(line, ragged=False)]
            if ragged and not found:
                found = [span for header in headers for span in header.spans(line, ragged=True)]
            yield from ((position + start, position + end) for start, end in found)
            position += len(line) + 1

    def _is_in_secret_place(self, label: str, sketch: Sketch) -> bool:
        """Spark calls the columns `_c0` and so on, where it was not told that there is a header."""
        if not (label.startswith("_c") and label[2:].isdecimal()) or sketch[1] == "NoneType":
            return False
        column, headers = int(label[2:]), self._headers_with_secrets()
        return any(column < len(h.names) and h.names_secret(column, sketch[2]) for h in headers)

    def _secret_children(self, sketch: Sketch) -> list[bool]:
        kind, _, _, children, size = sketch
        if not children:
            return []
        if kind != "sequence":
            names = [each for label, each in children if is_label(label.strip("'"))]
            are_counts = kind == "mapping" and all(each[1] == "int" for _, each in children)
            return [
                (
                    _is_secret(label, child)
                    and not (are_counts and counts_word(label.strip("'"), child[2], size or 0))
                )
                or self._is_in_secret_place(label, child)
                or (
                    is_labelled(label.strip("'"))
                    and any(_follows_its_name(name, child) for name in names)
                )
                for label, child in children
            ]
        items = [child for _, child in children]
        secret = [False] + [
            (len(items) == 2 or first[2].startswith("-")) and _follows_its_name(first, second)
            for first, second in pairwise(items)
        ]
        for number in secret_arguments(_strings(sketch)):
            secret[number] = True
        for header in self._headers_with_secrets():
            if size == len(items) == len(header.names) > 2 and _strings(sketch):
                secret = [
                    was or header.names_secret(n, items[n][2]) for n, was in enumerate(secret)
                ]
        return secret

    def text(self, text: str) -> str:
        """Mask a message, or other free text."""
        spans = [*secret_spans(text), *self._known.spans(text, short=True)]
        return _hidden(text, [*spans, *self._known.phrases(text)])

    def string(self, text: str) -> str:
        """Mask a string that is a value, and so may be a line with columns."""
        spans = [*secret_spans(text), *self._known.spans(text, short=True)]
        return _hidden(text, [*spans, *self._column_spans(text, ragged=False)])

    def name(self, text: str) -> str:
        """Mask a name or a path, in which a short secret would occur only by chance."""
        return _hidden(text, [*secret_spans(text), *self._known.spans(text, short=False)])

    def source(self, code: str) -> str:
        """Mask code and keep every column in place, so that highlights still fit."""
        known = (
            (start, end)
            for start, end in self._known.spans(code, short=True)
            if end - start >= SHORTEST_DISTINCT or code[start - 1 : start] in ("'", '"')
        )
        return _hidden(code, [*secret_spans(code, is_code=True), *known], keep_columns=True)

    def preview(self, sketch: Sketch, name: str = "") -> Preview:
        shown = self._preview(sketch, _is_secret(name, sketch))
        return replace(shown, masker=self, masked_at=self.version)

    def _without_known_items(self, sketch: Sketch) -> Sketch:
        """A group's key has values and no names. However short, each may be a secret column's."""
        kind, type_name, text, children, size = sketch
        items = tuple(
            (label, ("atom", item[1], MASK, (), None))
            if _BOXED.sub(r"\1", item[2]) in self._known and item[0] not in _COLLECTIONS
            else (label, item)
            for label, item in children
        )
        return kind, type_name, text, items, size

    def _preview(self, sketch: Sketch, secret: bool) -> Preview:
        if sketch[1] == "tuple" and self._known:
            sketch = self._without_known_items(sketch)
        kind, type_name, text, children, size = sketch
        if secret:
            return Preview(type_name, MASK)
        shown = tuple(
            (label if kind == "sequence" else self.name(label), self._preview(child, named))
            for (label, child), named in zip(children, self._secret_children(sketch), strict=True)
        )
        if kind == "str":
            text = repr(self.string(text)) + ("…" if size and size > len(text) else "")
        elif kind in _COLLECTIONS:
            text = _summary(kind, text, shown, size or 0)
        elif any(
            child.text == MASK != raw[2] and len(raw[2]) < SHORTEST_DISTINCT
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
        """Mask a preview that was made under fewer rules, or before more secrets were known."""
        rules, _, headers = self.version
        if preview.masked_at[::2] == (rules, headers) and preview.masker is self:
            texts = list(_shown_texts(preview))
            is_short_secret = any(_BOXED.sub(r"\1", text) in self._known for text in texts)
            if not (is_short_secret or any(self._known.spans("\n".join(texts), short=True))):
                return preview
        return self.preview(_sketch_of(preview), name)


def _shown_texts(preview: Preview) -> Iterator[str]:
    if not preview.children or preview.size is None:  # a collection's is made of its children's
        yield preview.text
    for label, child in preview.children:
        yield from [] if label.isdecimal() else [label]
        yield from _shown_texts(child)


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


def _is_distinct(text: str) -> bool:
    """Whether it would not be met by chance, as the user and port beside a password would."""
    return len(text) >= SHORTEST_DISTINCT or (len(text) > 3 and not is_word_or_number(text))


def _hidden(text: str, spans: list[Span], *, keep_columns: bool = False) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if end <= max(start, position):
            continue
        if keep_columns:
            start = max(start, position)
            pieces += [text[position:start], re.sub(r".", MASK[0], text[start:end])]
        elif start > position or not pieces:
            pieces += [text[position:start], MASK]
        position = end
    return "".join(pieces) + text[position:]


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


class KnownSecrets:
    """Finds them again whole, escaped or in part. A search takes no longer for there being many."""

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
        secret = secret[:_LONGEST_SECRET]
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
