"""How large a manifest may be."""

MAX_BYTES = 32 * 2**20
MAX_COPIED = 2**30
MAX_DEPTH = 64
MAX_MISTAKES = 25_000
TOO_DEEP = f"this is nested deeper than the limit of {MAX_DEPTH} levels"
TOO_LARGE = "a manifest file may hold 32 MB at most"
