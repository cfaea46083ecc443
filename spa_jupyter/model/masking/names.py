"""Tells from a name whether its value is a secret. Where the name is ambiguous, the value decides.

`spa.configure` adds names and patterns to the built-in ones.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import islice
from typing import Final

_UNKNOWN: Final = object()
_DEEPEST, _MOST_ITEMS = 8, 1000
# A word count's pair, ("secret", 1500), is far commoner than a password of five digits in one.
_LARGEST_COUNT = 99_999
_LONGEST_WORD = 20
# A PIN has four digits or more, and a record that holds one has few fields.
_SHORTEST_PIN, _FEWEST_COUNTED_WORDS = 4, 20


class Secrecy(IntEnum):
    """Which values a name hides."""

    NONE = 0
    RANDOM = 1
    """Those that look generated: `shop_key`, `tokens`, `password_file`."""
    RANDOM_OR_HEX = 2
    """Long hexadecimal ones too, which elsewhere are ids: `SHOP_KEY`."""
    NOT_WORDS = 3
    """All but a word or a number: `token`."""
    NOT_COUNTS = 4
    """All but a small number or a fraction: `pass`."""
    ALL = 5


def _one_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_ISSUER = _one_of(
    "api access refresh auth oauth bearer private priv secret signing encryption decryption ssh "
    "gpg pgp rsa aes hmac tls ssl csrf xsrf sas vault aws azure gcp google openai anthropic gemini "
    "github gh gitlab slack stripe twilio sendgrid mailgun datadog databricks snowflake hf "
    "huggingface npm pypi fernet"
)
# In a warehouse, these are the keys of tables too.
_ISSUER_OR_TABLE = _one_of("app account shared subscription consumer master admin")
_OF_DATA = _one_of(
    "primary foreign unique composite surrogate natural business sort partition group grouping "
    "join cache row record map dict lookup index hash range shard bucket object s3 file message "
    "routing dedup idempotency public id"
)
_ABOUT = _one_of(
    "count counts len length size limit type kind name url uri endpoint path file dir arn at date "
    "time expiry expires expired ttl age policy required enabled valid status score strength "
    "attempts resets usage index column col field provider method version amount price rate"
)
_END = r"(_(str|string|value|text|bytes|raw|header|b|old|new|prod|dev|test))*$"
_RULES = [
    (re.compile(pattern), secrecy)
    for pattern, secrecy in (
        (rf"(^|_){_OF_DATA}_keys?$", Secrecy.NONE),
        (r"^secret$", Secrecy.NOT_COUNTS),
        (
            rf"(pass(?!enger|port|age)|secret|credential|token|auth|cookie|key).*_{_ABOUT}$"
            r"|^(n|num|max|min|total|avg|is|has)_.*(pass|secret|credential|token|cookie|keys)",
            Secrecy.RANDOM,
        ),
        (
            r"(password|secret|credential|_key)s?_(id|reset|changed|found|used|logins|failures)$",
            Secrecy.NOT_COUNTS,
        ),
        (
            r"pass_?(w(or)?d|wort|phrase|code|key)|secret(?!ar|ion)|credential|authori[sz]ation"
            rf"|(api|access|private)_?key(?!word)|(^|_){_ISSUER}_?(keys?|token)(_|$)"
            r"|(^|_)(pwd|pswd|creds)(_|$)|[a-z]pwd$|conn(ection)?_?str(?!ength|eam)",
            Secrecy.ALL,
        ),
        (
            r"(by|com|sur|over|under|tres|low|high|band|multi|boarding|first|second|day|season"
            r"|forward|backward|mountain|bus|ski|annual|monthly|qc)_?pass$",
            Secrecy.NONE,
        ),
        (rf"pass{_END}|(^|_)(pw|auth|bearer|cookies?|jwt|dsn){_END}", Secrecy.NOT_COUNTS),
        (rf"(token|(^|_)sig|session_?id|licen[sc]e_?key){_END}", Secrecy.NOT_WORDS),
        (rf"(^|_){_ISSUER_OR_TABLE}_?keys?(_|$)", Secrecy.RANDOM_OR_HEX),
        (rf"_keys?{_END}|(^|_)(tokens?|pass|auth|cookies?|jwt|bearer)(_|$)", Secrecy.RANDOM),
    )
]
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]")
_NAME_OR_GLOB = re.compile(r"(?!\d)[\w*]+")
_COUNT = re.compile(
    r"-?(\d{1,3}|\d*\.\d+(e-?\d+)?)|(?i:none|null|true|false|yes|no|y|n|ok|(pass|fail)(ed)?)|"
)
_LABEL = re.compile(r"(?i:name|key|setting|(parameter|property|option)_?(name|key))")
_LABELLED = re.compile(r"(?i:val|(parameter|property|option)?_?value)")
_PASSWORD = re.compile(r"(?i)(pass(w(or)?d|_?phrase)?|pwd?|secret)$")
_NUMBER = re.compile(r"-?\d{1,11}")
_WORD = re.compile(r"\W{0,3}([^\W\d_]{1,14}(['-][^\W\d_]{1,4})?)?\W{0,3}")
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{20}")
_MIXED = re.compile(r"(?!/|\w+://)(?=\S*[a-z])(?=\S*[A-Z])(?=\S*\d)\S{8,}")


@dataclass
class Added:
    names: tuple[re.Pattern[str], ...] = ()
    patterns: tuple[re.Pattern[str], ...] = ()
    version: int = 0
    """It grows with each change."""

    def __bool__(self) -> bool:
        return bool(self.names or self.patterns)


ADDED = Added()


def also_mask(rules: Iterable[object]) -> None:
    """Use these names and patterns as well as the built-in ones, in place of any added before."""
    names, patterns = [], []
    for rule in rules:
        if isinstance(rule, str) and _NAME_OR_GLOB.fullmatch(rule):
            words = re.escape(_in_snake_case(rule)).replace(r"\*", ".*")
            names.append(re.compile(rf"(?<![^\W_]){words}(?![^\W\d_])"))
        else:
            patterns.append(_pattern(rule))
    ADDED.names, ADDED.patterns = tuple(names), tuple(patterns)
    ADDED.version += 1
    _secrecy.cache_clear()


def check_mask(rule: object) -> None:
    """Raises `ValueError` for a rule that `also_mask` would refuse."""
    if not (isinstance(rule, str) and _NAME_OR_GLOB.fullmatch(rule)):
        _pattern(rule)


def _pattern(rule: object) -> re.Pattern[str]:
    if isinstance(rule, re.Pattern) and isinstance(rule.pattern, str):
        return rule
    if not isinstance(rule, str) or not rule:
        raise ValueError(
            f'To mask, give a name such as "ssn" or a regular expression, not {rule!r}.'
        )
    try:
        return re.compile(rule)
    except re.error as error:
        raise ValueError(f"{rule!r} is neither a name nor a regular expression: {error}.") from None


def _in_snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).lower()


def secrecy_of(name: str) -> Secrecy:
    return _secrecy(name[-300:]) if name else Secrecy.NONE


@lru_cache(maxsize=4096)
def _secrecy(name: str) -> Secrecy:
    if _is_added(name):
        return Secrecy.ALL
    words = "_".join(re.findall("[a-z]+(?:(?<=\\bs)3)?", _in_snake_case(name).replace("_", " ")))
    found = next((secrecy for pattern, secrecy in _RULES if pattern.search(words)), Secrecy.NONE)
    is_setting = found is Secrecy.RANDOM and name.isupper() and words.endswith("_key")
    return Secrecy.RANDOM_OR_HEX if is_setting else found


def _is_added(name: str) -> bool:
    words, bare = _in_snake_case(name), name.strip("'\"")
    return any(each.search(words) for each in ADDED.names) or bool(
        bare and any(each.fullmatch(bare) for each in ADDED.patterns)
    )


def hides(secrecy: Secrecy, texts: Iterable[str]) -> bool:
    """Whether a value that is made of these texts is a secret, under a name of this secrecy."""
    match secrecy:
        case Secrecy.RANDOM:
            return any(map(looks_random, texts))
        case Secrecy.RANDOM_OR_HEX:
            return any(_MIXED.fullmatch(text) or _LONG_RUN.search(text) for text in texts)
        case Secrecy.NOT_WORDS:
            return any(map(_is_no_word, texts))
        case Secrecy.NOT_COUNTS:
            return not all(map(_COUNT.fullmatch, texts))
    return secrecy is Secrecy.ALL


def changes_of_kind(text: str) -> int:
    """Between small letters, capitals and digits. Random text has one in every second place."""
    return len(_CHANGE_OF_KIND.findall(text[:200]))


def looks_random(text: str) -> bool:
    return bool(_MIXED.fullmatch(text)) and (len(text) > 13 or changes_of_kind(text) > 3)


def _is_no_word(text: str) -> bool:
    """Of a language, that is. "U.S.", "iPhone" and "2nd" are tokens of a text."""
    if is_word_or_number(text):
        return False
    if text.isalpha() and text[1:].islower():
        return len(text) > _LONGEST_WORD
    has_digit = len(text) > 5 and any(map(str.isdigit, text))
    return has_digit or len(text) > 11 or changes_of_kind(text) > 1


def is_word_or_number(text: str) -> bool:
    if _COUNT.fullmatch(text) or _NUMBER.fullmatch(text):
        return True
    rest = text.lstrip("#<[/")[1:]
    return bool(_WORD.fullmatch(text)) and (rest == rest.lower() or text.isupper())


def is_secret_name(name: str, value: object = _UNKNOWN) -> bool:
    """Whether this value under this name is a secret. With no value, whether one is likely to be.

    That a password is None is often the very bug, and gives nothing away.
    """
    if value is _UNKNOWN:
        return secrecy_of(name) >= Secrecy.NOT_WORDS
    if value is None or isinstance(value, bool):
        return False
    return hides(secrecy_of(name), _texts_in(value, 0))


def is_secret_pair(first: object, second: object = _UNKNOWN) -> bool:
    """Whether the pair is one such as `("Authorization", "...")`, whose second item is a secret."""
    if not isinstance(first, str) or not can_name_a_pair(first):
        return False
    if isinstance(second, int | float) and is_count_of(first, str(second)[:30]):
        return False
    return is_secret_name(first, second)


def can_name_a_pair(text: str) -> bool:
    return len(text) < 100 and not re.search(r"[\s=,;|]", text)


def is_count_of(word: str, number: str) -> bool:
    is_count = bool(_NUMBER.fullmatch(number)) and abs(int(number)) <= _LARGEST_COUNT
    return word.isalpha() and (is_count or bool(_COUNT.fullmatch(number))) and not _is_added(word)


def counts_word(word: str, number: str, words: int) -> bool:
    """Whether this entry of a dict of so many integers, and of nothing else, is a word's count."""
    is_no_pin = len(number) < _SHORTEST_PIN or words >= _FEWEST_COUNTED_WORDS
    return is_no_pin and is_count_of(word, number)


def is_label(field: str) -> bool:
    """Whether it holds the name of another field's value, as in `{"name": ..., "value": ...}`."""
    return bool(_LABEL.fullmatch(field))


def is_labelled(field: str) -> bool:
    return bool(_LABELLED.fullmatch(field))


def may_hold_spaces(name: str) -> bool:
    """People make passwords up. Keys and tokens are generated."""
    return bool(_PASSWORD.search(name)) and secrecy_of(name) >= Secrecy.NOT_COUNTS


def _texts_in(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = list(islice(value.values(), _MOST_ITEMS))
    if isinstance(value, list | tuple | set | frozenset):
        for item in islice(value, _MOST_ITEMS if depth < _DEEPEST else 0):
            yield from _texts_in(item, depth + 1)
    elif isinstance(value, bytes | bytearray):
        yield value.decode(errors="replace")
    elif isinstance(value, int) and value.bit_length() > 1000:
        yield "9" * 300  # `str` refuses the longest
    elif isinstance(value, str | int | float | None):
        yield str(value)
    else:
        yield f"<a {type(value).__name__}>"  # its own text is the user's code, and so is not asked
