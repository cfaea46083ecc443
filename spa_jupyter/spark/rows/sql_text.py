"""Takes SQL text apart at its top level, which is all that a Connect client can see of it."""

import re
from collections.abc import Iterator

_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.S)
_ENDS = r"GROUP\s+BY|HAVING|ORDER\s+BY|SORT\s+BY|CLUSTER\s+BY|DISTRIBUTE\s+BY|QUALIFY|WINDOW|LIMIT"
_CLAUSE = re.compile(rf"(?<![\w.])(SELECT|FROM|WHERE|{_ENDS}|UNION|INTERSECT|EXCEPT)\b", re.I)


def _blanked(text: str) -> str:
    return _QUOTED.sub(
        lambda match: "_" * len(match[0]) if match[0][0] in "'\"`" else " " * len(match[0]), text
    )


def top_level(text: str) -> str:
    """The same length, with all that is quoted or in brackets blanked out."""
    depth, kept = 0, []
    for character in _blanked(text):
        depth -= character in ")]"
        kept.append("_" if depth else character)
        depth += character in "(["
    return "".join(kept)


def split(text: str, separator: str = ",") -> list[str]:
    cuts = [(0, 0), *(m.span() for m in re.finditer(separator, top_level(text), re.I))]
    ends = [start for start, _ in cuts[1:]] + [len(text)]
    parts = [text[start:end].strip() for (_, start), end in zip(cuts, ends, strict=True)]
    return [part + "\n" if "--" in part else part for part in parts if part]


def conjuncts(text: str) -> list[str]:
    if re.search(r"\b(OR|CASE)\b", top_level(text), re.I):
        return [text]
    parts: list[str] = []
    is_open = False
    for part in split(text, r"\bAND\b"):
        parts += [f"{parts.pop()} AND {part}" if is_open else part]
        is_open = not is_open and bool(re.search(r"\bBETWEEN\b", top_level(part), re.I))
    return parts


def without_alias(item: str) -> tuple[str, str | None]:
    alias = re.search(r"(?:\s+AS\s+|(?<=[\w)\]])\s+)(\w+)\s*$", top_level(item), re.I)
    before = (
        re.search(r"\b(AND|OR|IS|NOT|DIV|LIKE|RLIKE|OVER)$", item[: alias.start()], re.I)
        if alias
        else None
    )
    if not alias or before or alias[1].upper() in ("END", "NULL", "TRUE", "FALSE", "DAY", "DAYS"):
        return item, None
    return item[: alias.start()], item[alias.start(1) : alias.end(1)].strip("`")


def names_in(text: str) -> set[str]:
    unquoted = _QUOTED.sub(lambda match: match[0] if match[0][0] == "`" else " ", text)
    return {(a or b).lower() for a, b in re.findall(r"`([^`]*)`|([A-Za-z_]\w*)", unquoted)}


def dotted_names(text: str) -> set[str]:
    """Those that may be tables: each that follows FROM, JOIN, USING, TABLE or a comma."""
    found = re.finditer(
        r"(?:\b(?:FROM|JOIN|USING|TABLE)\s+|,\s*)(\w+(?:\.\w+)*)", _blanked(text), re.I
    )
    names = {text[match.start(1) : match.end(1)] for match in found}
    return {name for name in names if name[0] not in "'\"0123456789"}


def bracketed(text: str) -> Iterator[tuple[str, int, int]]:
    """The word before each pair of brackets, and where their content lies; innermost first."""
    blank, opened = _blanked(text), []
    for place, character in enumerate(blank):
        if character == "(":
            opened.append(place)
        elif character == ")" and opened:
            start = opened.pop()
            word = re.search(r"(\w*)\s*$", blank[max(0, start - 80) : start])
            yield (word[1].lower() if word else ""), start + 1, place


def blocks(query: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each SELECT, innermost first: the WITH that it may use, and its clauses by first word."""
    main = re.search(r"\bSELECT\b", top_level(query), re.I)
    prefix = query[: main.start()] if main and re.match(r"\s*WITH\b", _blanked(query), re.I) else ""
    for text in [*(query[start:end] for _, start, end in bracketed(query)), query.rstrip("; \n")]:
        marks = list(_CLAUSE.finditer(top_level(text)))
        selects: list[dict[str, str]] = []
        for mark, end in zip(
            marks, [*(each.start() for each in marks[1:]), len(text)], strict=False
        ):
            word = mark[1].split()[0].upper()
            selects += [{}] if word == "SELECT" else []
            if selects:
                selects[-1][word] = text[mark.end() : end]
        yield from ((prefix, clauses) for clauses in selects if "FROM" in clauses)
