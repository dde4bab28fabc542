"""A text as editors, shells and Windows save it."""


def spaced(text):
    return "\n" + text.replace("\n", "\n\n") + " \n"


# These mean what the text means.
LIKE = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "Notepad": lambda text: text.rstrip("\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "final blank lines": lambda text: (text + "\n \r\n").encode(),
    "blank lines": lambda text: spaced(text).encode(),
}

# These are refused, with these words.
UNLIKE = {
    "UTF-16": (lambda text: text.replace("\n", "\r\n").encode("utf-16"), "UTF-16"),
    "UTF-16 without a BOM": (lambda text: text.encode("utf-16-le"), "UTF-16"),
    "Latin-1": (lambda text: text.encode("latin-1", "replace"), "UTF-8"),
}
