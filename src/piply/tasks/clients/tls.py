"""The certificates that HTTPS and SMTP trust. Loading them takes longer than a request does."""

import os
import ssl
from contextlib import suppress
from functools import cache

import certifi


def trusted_context(ca_file: str | None = None) -> ssl.SSLContext:
    if ca_file:
        return ssl.create_default_context(cafile=ca_file)
    return _context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _context(file: str | None, folder: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=file, capath=folder)
    if not file and not folder:
        # The system's store holds a company's own authority, but some Pythons come without one.
        context.load_verify_locations(certifi.where())
    return context


# Now, in the warm helper, so that every fork inherits them: the codec of host names, and the certificates.
"localhost".encode("idna")
with suppress(OSError):
    trusted_context()
