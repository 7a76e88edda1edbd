"""How large a manifest may be."""

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 64
TOO_LARGE = "a manifest file may hold 32 MB at most"
