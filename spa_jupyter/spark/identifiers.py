"""Names in Spark SQL's text."""


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
