"""Showing the names of files."""


def printable(text: str) -> str:
    r"""Valid Unicode, also from a name that is not UTF-8: its odd bytes are spelt like `\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
