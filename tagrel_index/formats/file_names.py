"""A file's name as text: for keys and messages, and for comparing."""

import os
import unicodedata


def printable(name: str) -> str:
    """A file name as composed text. Bytes that are not UTF-8 become `\\xNN`, so that distinct names stay distinct."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "backslashreplace"))


def caseless(name: str) -> str:
    """It is equal for names that differ only in letter case or Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()
