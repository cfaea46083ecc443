"""Finds the secrets in a text: by their shape, or by the name or syntax that stands before them.

Records can be megabytes long, so each pattern starts with a fixed text or at a word's start, and
reads a bounded way ahead unless what it reads is then passed over.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from spa_jupyter.model.masking.names import (
    ADDED,
    Secrecy,
    changes_of_kind,
    counts_word,
    hides,
    is_count_of,
    is_label,
    is_labelled,
    looks_random,
    may_hold_spaces,
    secrecy_of,
)

Span = tuple[int, int]


class Passphrase(NamedTuple):
    """An unquoted password and the words after it, which may or may not be more of it."""

    start: int
    end: int


# The prefixes that providers publish. Shorter ones than they issue match too, as texts get cut.
_KEYS = (
    r"A(?<![A-Za-z0-9]A)(?:KIA|SIA|BIA|CCA|3T[A-Z0-9])"
    r"(?:[A-Z0-9]{16}(?![A-Z0-9])|(?=[A-Z]{0,15}\d)[A-Z0-9]{12,})",  # AWS
    r"AIza[\w-]{20,}",  # Google
    r"ya29\.[\w.-]{20,}",
    r"GOCSPX-[\w-]{16,}",
    r"1//0[\w-]{40,}",
    r"gh[pousr]_[A-Za-z0-9]{20,}",  # GitHub
    r"github_pat_\w{20,}",
    r"gl(?:pat|dt|ft|soat|rt|cbt|imt|ptt|agent|oas)-[\w.-]{16,}",  # GitLab
    r"sk_(?<![A-Za-z]sk_)(?:live|test|prod)_[A-Za-z0-9]{10,}",  # Stripe
    r"rk_(?<![A-Za-z]rk_)(?:live|test|prod)_[A-Za-z0-9]{10,}",
    r"whsec_[A-Za-z0-9+/=]{20,}",
    r"x(?:ox[abeoprs]|app)-[A-Za-z0-9-]{10,}",  # Slack
    r"sk-(?<![A-Za-z]sk-)(?=[\w-]{0,60}?[A-Za-z0-9]{16}|ant-|proj-)[\w-]{20,}",  # OpenAI, Anthropic
    r"hf_(?<!\whf_)[A-Za-z0-9]{30,}",  # Hugging Face
    r"gsk_[A-Za-z0-9]{40,}",  # Groq
    r"dapi[0-9a-f]{32}(?:-\d)?",  # Databricks
    r"do[por]_v1_[0-9a-f]{40,}",  # DigitalOcean
    r"npm_[A-Za-z0-9]{30,}",
    r"pypi-AgE[\w-]{30,}",
    r"dckr_pat_[\w-]{20,}",  # Docker
    r"SG\.[\w-]{16,32}\.[\w-]{16,}",  # SendGrid
    r"SK(?<!\wSK)[0-9a-f]{32}\b",  # Twilio
    r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}",  # Shopify
    r"sq0(?:csp|atp)-[\w-]{22,}",  # Square
    r"hv[sbr]\.[\w-]{24,}",  # Vault
    r"ATATT3[\w=-]{30,}",  # Atlassian
    r"AKCp[A-Za-z0-9]{60,}",  # Artifactory
    r"AGE-SECRET-KEY-1[A-Z0-9]{20,}",
    r"eyJ(?<![\w-]eyJ)[\w=-]{8,}+\.[\w=-]{2,}+(?:\.[\w=+/-]*+){0,3}",  # a JWT
)
_PASSWORD = r"""("[^"\n]{1,256}"|'[^'\n]{1,256}'|[^\s'"]{1,256})"""
_ARGUMENTS = r"\b[^\n|;]{0,300}?\s"
# In each, the group is the secret.
_IN_CONTEXT = (
    r""":\\?/\\?/[^\s/:'"]{0,256}:(?!\d+\\?[/?])([^\s'"/]{1,512}|[^\s@'"]{1,256})@""",
    r"%3A%2F%2F[\w.-]{0,256}%3A(?!\d+%2F)([\w.%~+-]{1,512})%40",  # one URL within another
    r"%(?:3F|26)key%3D((?:(?!%26)[\w.%~+-])+)",
    r"""://((?=[^\s/:'"@]{0,64}[A-Z0-9])[^\s/:'"@]{12,512})@(?!\w+\.(?:dfs|blob)\.)""",
    r"""oracle:\w{1,8}:[^\s/@]{1,128}/("[^"\n]{1,256}"|[^\s'"]{1,256})@""",
    r"""/(?<=\w/)([^\s/@'"]{1,128})@(?://|\(|[\w.-]{1,128}:\d+[/:])""",  # ann/pw@host:1521/db
    r""":(?<=\w:)([^\s:@'"]{1,128})@tcp\(""",
    r"""sqlplus\s(?:-\w+\s){0,5}[^\s/]{1,128}/([^\s@'"]{1,256})""",
    rf"""(?:sqlldr|expdp|impdp|rman){_ARGUMENTS}[\w=]{{1,128}}/([^\s@'"]{{1,256}})@""",
    r"""(?:connect|CONNECT) \w{1,128}/([^\s@'"]{1,256})@""",
    rf"""smbclient{_ARGUMENTS}-U ?[^\s%]{{1,128}}%([^\s'"]{{1,256}})""",
    r"""=(?:(?<=[?&](?:[Kk]ey|KEY)=)|(?<=&amp;key=)|(?<=[?&-][Ss]ignature=))([^\s&#'"<>{]+)""",
    r"hooks\.slack\.com/\w+/([\w/]{16,})",
    r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{16,})",
    r":(?<=\d{8}:)(AA[\w-]{30,})",  # Telegram
    r":5432:[\w*]{1,64}:[\w*]{1,64}:([^\s'\"]{1,256})",  # .pgpass
    r"Cookie: ([\w.-]{1,100}=[^\r\n'\"]*)",
    r"Bearer ([\w.~+/=-]{8,})",
    r"""-(?<![\w-]-)(?:u|-user|-proxy-user)[ =]?['"]?[^\s:'"]{1,128}:(?!//)([^\s'"]{1,256})""",
    rf"mysql(?:dump|admin)?{_ARGUMENTS}-p{_PASSWORD}",
    *(
        rf"{program}{_ARGUMENTS}-{flag} ?{_PASSWORD}"
        for program, flag in (
            ("sshpass", "p"),
            ("docker login", "p"),
            ("az login", "p"),
            ("beeline", "p"),
            ("mongo(?:sh|dump|export)?", "p"),
            ("sqlcmd", "P"),
            ("redis-cli", "a"),
            ("ldap(?:search|add|modify)", "w"),
        )
    ),
    rf"openssl{_ARGUMENTS}-[kK] {_PASSWORD}",
    rf"IDENTIFIED BY {_PASSWORD}",
    r"identified by ('[^'\n]{1,256}')",
)
# As above, if the secret also looks random.
_IF_RANDOM = (
    r" -[pP] ?([^\s'\"/]{8,256})(?![^\s'\"])",
    r"=(?:(?<=[?&]code=)|(?<=[?&]app[Ii]d=))([^\s&#'\"<>]{8,512})",
    r"--key[ =]([^\s'\"/.]{8,256})(?![^\s'\"])",
    r":(?<=\w:)([^\s:/@'\"]{8,256})@\w",  # ann:pw@host
    r"(?:[Pp]assword|API key|[Tt]oken)(?: [\w@.]{1,64}){0,3}(?::| was) ([^\s'\"]{8,256})",
    r"(?:Basic|bearer) ([\w.~+/=-]{8,})",
)
# An AWS secret key has no prefix, only its length.
_FORTY = re.compile(r"(?<![\w/+.-])[A-Za-z0-9/+]{40}(?![\w/+=-])", re.ASCII)
_CHANGES_IN_FORTY = 10
_SHORT_TEXT = 200
PEM_BEGIN = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
PEM_END = re.compile(r"-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_PEM_BODY = re.compile(r"(?:[\w\s+/=:,\\]|-(?!-))*+")

_CLUES = re.compile(r"pass|p[s]?w|secret|cred|auth|key|token|bearer|cookie|jwt|dsn|sig|sess|conn")
_NAME = re.compile(r"(?<![\w.-])[\w.-]{2,200}+(?![\w.-])")
_REST_OF_NAME = re.compile(r"[\w.-]{0,200}")
_CLOSING_QUOTE = r"""(?:\\*["']|&quot;)"""
_AS_VALUE = re.compile(
    rf"""{_CLOSING_QUOTE}?(?:</\w+>)?[\s,]{{0,80}}(?:<|\\*["'])?[Vv]alue{_CLOSING_QUOTE}?"""
    r"\s{0,9}[>:=]\s{0,9}"
)
_SIGN = re.compile(
    rf"(?:{_CLOSING_QUOTE}\]?\s{{0,80}}|[ \t]{{0,80}})"
    r"(?::\s?str\s?=|=>|(?<= )-> |:=|==?|:|%3[Dd])[ \t]{0,80}"
    r"(?:\r?\n\s{0,80}(?=[\[{\"']))?"
)
_COMMA = re.compile(r"""\\*["'],\s{0,80}""")
_SPACE = re.compile(r"[ \t]{1,80}(?:is )?(?!-)")
_BLOCK = re.compile(r":[ |>+-]{0,9}\r?\n")
_ATTRIBUTES = re.compile(r"\s([^<>]{1,2000})(?:/>|></)")
_TAG_END = re.compile(r"(?:\s[^<>]{0,300})?(?<!/)>")
_OPENING_QUOTE = re.compile(r"""[bfr]{0,2}(\\*+)("{3}|'{3}|["'])""")
_IN_QUOTES = {
    quote: re.compile(rf"(?:[^\\{quote}\n]|\\.|{quote}{quote}(?=\w))*+") for quote in "\"'"
}
_SCHEME = re.compile(r"(?i:bearer|basic|token|digest|negotiate) +")
# A password can hold any punctuation, so only a space or the next setting ends it.
_BARE = re.compile(r"""(?:[^\s,;&]|[,;&](?![\w.-]{2,40}=|\\*["'][\w.-]{1,40}\\*["']:))*+""")
_TO_SPACE = re.compile(r"\S*")
_LINE = re.compile(r"[^\r\n]*")
_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_PARTS = re.compile(rf"""\\+"(?:[^"\\\n]|\\++[^"])*+\\++"|{_STRING}|[\[\]{{}}()]""")
_LEAVES = re.compile(r"""[^\s,:=\[\]{}()"'\\<>]++(?!\\*["']?\s?[:=])""")
_LITERALS = re.compile(rf"(\w\[)?({_STRING})(\s?:)?")
# A field of JSON or YAML, an attribute, or an element of XML, up to its value and with it.
_FIELD = rf"(?:<|{_CLOSING_QUOTE})?(?<!\w)(\w{{1,40}}+){_CLOSING_QUOTE}?\s{{0,9}}[:=>]\s{{0,9}}"
_SCALAR = rf"""(?:\\++"[^"\n]*+"|{_STRING}|[^\s,\[\]{{}}<>"']++(?:</\w+>)?)[\s,]*+"""
_LABEL_BEFORE = re.compile(rf"{_FIELD}{_CLOSING_QUOTE}?$")
_AFTER_LABEL = re.compile(rf"(?:{_CLOSING_QUOTE}|</\w+>)?[\s,]*+")
_VALUE_WORD = re.compile(rf"[Vv](?<!/.)(?i:al(?:ue)?){_CLOSING_QUOTE}?\s{{0,9}}[:=>]\s{{0,9}}")
# The words up to the next setting or option, or to the end of the line or the string.
_MORE_WORDS = re.compile(
    r"""(?:[ ,&]{0,9}+(?![\w.-]{1,40}(?:=|: | ->)|--?[A-Za-z])(?:[^\s,;&|"'\\]|'(?=\w))++)++"""
)
_ONLY_INTEGERS = re.compile(rf"\{{(?:\s*+(?:{_STRING}):\s?\d++,?)++\s*+\}}")
_FURTHEST_IN_DOUBT, _LONGEST_VALUE = 1000, 4000
_PROGRAM = re.compile(r"[a-z/][\w./-]{1,100}")
_GIVES_NOTHING_AWAY = ("None", "True", "False", "null", "true", "false", "")


def secret_spans(text: str, *, is_code: bool = False) -> Sequence[Span]:
    """In code, only a quoted value follows a name: any other is an expression."""
    return (_recent_spans if len(text) < _SHORT_TEXT else _spans)(text, is_code, ADDED.version)


def _spans(text: str, is_code: bool, _rules: int) -> Sequence[Span]:
    added = (match.span() for each in ADDED.patterns for match in each.finditer(text))
    return (*_shaped(text), *_private_keys(text), *_named(text, is_code), *added)


# Each text is looked at to learn from it and again to mask it, and labels repeat.
_recent_spans = lru_cache(maxsize=4096)(_spans)


def leaves_of(text: str) -> list[str]:
    """The values in a list or object, without its keys."""
    return _LEAVES.findall(text)


def secret_arguments(items: Sequence[str]) -> set[int]:
    """Which of a command's arguments are secrets for where they stand, as after `curl -u`."""
    if len(items) < 2 or not _PROGRAM.fullmatch(items[0]):
        return set()
    spans = list(_in_context(" ".join(items), _IN_CONTEXT))
    found, start = set(), 0
    for number, item in enumerate(items if spans else ()):
        is_hit = any(start <= at < start + len(item) for at, _ in spans)
        if is_hit and not secret_spans(item):
            found.add(number)
        start += len(item) + 1
    return found


@cache
def _compiled(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.ASCII)


def _shaped(text: str) -> Iterator[Span]:
    for match in _FORTY.finditer(text):
        if looks_random(match[0].lstrip("/")) and changes_of_kind(match[0]) >= _CHANGES_IN_FORTY:
            yield match.span()
    yield from _in_context(text, (*_KEYS, *_IN_CONTEXT, *_IF_RANDOM))


def _in_context(text: str, patterns: Sequence[str]) -> Iterator[Span]:
    # Most texts are short, and one search costs them less than fifty.
    if len(text) < _SHORT_TEXT and not _compiled(*patterns).search(text):
        return
    for shape in map(_compiled, patterns):
        for match in shape.finditer(text):
            start, end = match.span(shape.groups)
            if shape.pattern not in _IF_RANDOM or looks_random(match[1]):
                yield (start + 1, end - 1) if text[start] in "\"'" else (start, end)


def _private_keys(text: str) -> Iterator[Span]:
    if "PRIVATE KEY" not in text:
        return
    position = 0
    for end in (*PEM_END.finditer(text), None):
        stop = end.start() if end else len(text)
        begin = PEM_BEGIN.search(text, position, stop)
        if begin and end:
            yield begin.end(), stop
        elif begin:  # cut short
            yield begin.end(), _end_of(_PEM_BODY, text, begin.end())
        elif end:
            yield stop - _end_of(_PEM_BODY, text[position:stop][::-1], 0), stop
        position = end.end() if end else stop


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _names(text: str) -> Iterator[Span]:
    lower = text.lower()
    if ADDED.names or ADDED.patterns or len(lower) != len(text):
        yield from (match.span() for match in _NAME.finditer(text))
        return
    end = 0
    while clue := _CLUES.search(lower, end):
        before = text[max(end, clue.start() - 200) : clue.start()]
        start = clue.start() - _end_of(_REST_OF_NAME, before[::-1], 0)
        end = _end_of(_REST_OF_NAME, text, clue.end())
        yield start, end


def _named(text: str, is_code: bool) -> Iterator[Span]:
    position, is_count = 0, _ONLY_INTEGERS.fullmatch(text)
    words = text.count(",") + 1 if is_count else 0
    for start, end in _names(text):
        if start < position:
            continue
        if text[start - 1 : start] == " " and text[end : end + 1] in ("'", '"'):
            first = re.search(r"""(?<=["'])(\w+ ){1,2}$""", text[max(0, start - 40) : start])
            start -= len(first[0]) if first else 0  # as in "api keys"
        if not (secrecy := secrecy_of(name := text[start:end])):
            continue
        for first_at, last_at in _labelled(text, start, end, is_code):
            value = text[first_at:last_at]
            if hides(secrecy, [value]) and not counts_word(name, value, 1):
                yield first_at, last_at
        furthest = (
            len(text) if secrecy >= Secrecy.NOT_COUNTS else min(len(text), end + _FURTHEST_IN_DOUBT)
        )
        if (span := _value_after(text, start, end, furthest, is_code)) is None:
            continue
        value = text[span[0] : span[1]]
        if is_count and counts_word(name, value, words):
            continue
        is_nested = value[:1] in ("[", "{", "(", "<") and text[span[0] - 1] not in "\"'"
        is_nested |= not is_code and "\n" in text[end : span[1]]
        if not hides(secrecy, (leaves_of(value) if is_nested else None) or [value]):
            position = span[1] if secrecy >= Secrecy.NOT_COUNTS else position
            continue
        if span[1] == furthest:
            span = _value_after(text, start, end, len(text), is_code) or span
        position = span[1]
        if is_code and is_nested and value[0] != "<":
            literals = (m for m in _LITERALS.finditer(text, *span) if not (m[1] or m[3]))
            yield from ((each.start() + 1, each.end() - 1) for each in literals)
        else:
            yield span
        is_bare = not (is_code or is_nested) and text[end : span[0]].strip() in ("=", ":", "->")
        if is_bare and may_hold_spaces(name) and name[0] != "-" and text[start - 1 : start] != "?":
            yield from _passphrase(text, *span)


def _passphrase(text: str, start: int, end: int) -> Iterator[Span]:
    if text[end : end + 1] == " " and (more := _MORE_WORDS.match(text, end)):
        yield Passphrase(start, start + len(text[start : more.end()].rstrip(")]}")))


def _labelled(text: str, start: int, end: int, is_code: bool) -> Iterator[Span]:
    """If the name is itself a field's value, the value in the same object, before it or after."""
    label = _LABEL_BEFORE.search(text, max(0, start - 60), start)
    if not label or not (is_label(label[1]) or label[1] == "type"):
        return
    after = _end_of(_AFTER_LABEL, text, end)
    between = _compiled(rf"(?:{_FIELD}{_SCALAR}){{0,9}}")
    earlier = [*_VALUE_WORD.finditer(text, max(0, start - _LONGEST_VALUE), start)][-1:]
    for word in filter(None, (*earlier, _VALUE_WORD.search(text, end, end + _LONGEST_VALUE))):
        field = _compiled(rf"{_FIELD}\Z").search(text, max(0, word.start() - 20), word.end())
        if not field:
            continue
        gap = (after, field.start()) if field.start() >= end else (field.start(), label.start())
        if not is_labelled(field[1]) or not between.fullmatch(text, *gap):
            continue
        if field[0].rstrip().endswith(">"):
            yield field.end(), _end_of(_compiled("[^<]*"), text, field.end())
        elif span := _value_at(text, field.end(), len(text), not is_code):
            yield span


def _value_after(text: str, start: int, end: int, furthest: int, is_code: bool) -> Span | None:
    """Where the value of the name at `text[start:end]` stands, if that is a value's name."""
    name, before = text[start:end], text[max(0, start - 40) : start]
    is_flag, may_be_bare = name[0] == "-", not is_code
    if (opened := re.search(r"<(\w+:)?$", before)) and (tag := _TAG_END.match(text, end)):
        closing = text.find(f"</{opened[1] or ''}{name}", tag.end(), furthest)
        if closing == tag.end() and (attributes := _ATTRIBUTES.match(text, end)):
            return attributes.span(1)
        if closing >= 0:
            return tag.end(), closing
        if not _AS_VALUE.match(text, end):  # cut short, or a placeholder in a sentence
            return None if text[tag.end() : tag.end() + 1].isspace() else (tag.end(), furthest)
    if opened and not _AS_VALUE.match(text, end) and (tag := _ATTRIBUTES.match(text, end)):
        return tag.span(1)
    if re.search(r"""\b(name|key|id)=["']$""", before) and text[end + 1 : end + 2] == ">":
        closing = text.find("</", end, furthest)  # <entry key="password">
        return end + 2, closing if closing >= 0 else furthest
    indent = before.rpartition("\n")[2]
    if may_be_bare and not indent.strip() and (block := _BLOCK.match(text, end)):
        # In YAML, the lines that are indented further, or are the items of a list.
        deeper = re.compile(rf"(?:{indent}[ \t-][^\n]*+(?:\n|\Z))++")
        if lines := deeper.match(text, block.end(), furthest):
            return lines.end() - len(lines[0].lstrip()), lines.start() + len(lines[0].rstrip())
    if joint := _AS_VALUE.match(text, end):
        if joint[0].rstrip().endswith(">"):
            closing = text.find("</", joint.end(), furthest)
            return joint.end(), closing if closing >= 0 else furthest
    elif joint := _SIGN.match(text, end):
        # Within a string of the code, such as a URL, what follows is no expression.
        may_be_bare |= joint[0] == "=" and (is_flag or before.endswith(("?", "&", ";")))
    elif joint := _COMMA.match(text, end):
        if not (is_flag or re.search(r"""[(\[]\\*["']$""", before)):
            return None
        span = _value_at(text, joint.end(), furthest, may_be_bare)
        if span is None or is_flag:
            return span
        if before.rstrip("\\\"'").endswith("[") and not re.match(
            r"""\\*["']?\s*\]""", text[span[1] : span[1] + 20]
        ):
            return None  # a list of names
        is_bare = span[0] == joint.end()
        return None if is_bare and is_count_of(name, text[span[0] : span[1]]) else span
    elif joint := _SPACE.match(text, end):
        # Or as in SQL: OPTIONS (password 'x').
        word = _compiled(r"[^\s'\"]{0,512}").match(text, joint.end())
        if word and may_be_bare and not is_flag and looks_random(word[0].rstrip(",.;)")):
            return word.span() if secrecy_of(name) >= Secrecy.NOT_WORDS else None
        may_be_bare = is_flag
        if not is_flag and (
            secrecy_of(name) < Secrecy.ALL or not _OPENING_QUOTE.match(text, joint.end())
        ):
            return None
    else:
        return None
    at = joint.end()
    starts_line = not indent.strip() and joint[0].strip() in (":", "=")
    if may_be_bare and starts_line and joint[0].endswith(" ") and not _opens(text, at):
        value = _LINE.match(text, at, furthest)  # as in YAML, a header or a settings file
        if value and not re.search(r"[\s,]\w+(: |=)", value[0][:_FURTHEST_IN_DOUBT]):
            return None if value[0].strip() in _GIVES_NOTHING_AWAY else value.span()
    if is_code and may_be_bare and text[at : at + 1] in ("{", "$", "%"):
        return None
    is_spaced = (
        before.endswith(" ") and not before.endswith(("; ", ", ")) and joint[0] in ("=", " ")
    )
    return _value_at(text, at, furthest, may_be_bare, is_spaced)


def _opens(text: str, at: int) -> bool:
    return text[at : at + 1] in ("[", "{", "(") or bool(_OPENING_QUOTE.match(text, at))


def _value_at(
    text: str, at: int, furthest: int, may_be_bare: bool, is_spaced: bool = False
) -> Span | None:
    """`is_spaced` says that spaces part the settings here, so that no punctuation does."""
    if opening := _OPENING_QUOTE.match(text, at):
        if opening[1] or len(opening[2]) > 1:
            return opening.end(), _closing_quote(text, opening, furthest)
        inside = _IN_QUOTES[opening[2]].match(text, opening.end(), furthest)
        return inside.span() if inside else None
    start = at
    if text[at : at + 1] in ("[", "{", "("):
        depth = 0
        for part in _PARTS.finditer(text, at, furthest):
            depth += (part[0] in "[{(") - (part[0] in "]})")
            if not depth:
                break
        at = furthest if depth else part.end()
        if depth or not may_be_bare or not re.match(r"[^\s,;&)}\]\\\"']", text[at : at + 1]):
            return start, at
    if not may_be_bare:
        return None
    bare = (_TO_SPACE if is_spaced else _BARE).match(text, _end_of(_SCHEME, text, at), furthest)
    value = text[start : bare.end() if bare else at]
    if start + len(value) != furthest or furthest == len(text):
        value = value.rstrip("\\\"')]},;")
    return None if value in _GIVES_NOTHING_AWAY else (start, start + len(value))


def _closing_quote(text: str, opening: re.Match[str], furthest: int) -> int:
    """Of a triple quote, or of one that is escaped, as in JSON within JSON."""
    quote, at = opening[1] + opening[2], opening.end()
    while (at := text.find(quote, at, furthest)) >= 0 and text[at - 1] == "\\":
        at += len(quote)
    return at if at >= 0 else furthest
