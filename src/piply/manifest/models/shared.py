"""Keys that more than one kind, task or sensor takes."""

import re

from piply.manifest import scalars
from piply.manifest.scalars import DURATION, FILLED, FUNCTION, JSON, NAME, PRIORITY, TEXT, choice, integer
from piply.manifest.shapes import Either, Key, ListOf, MapOf, Record, Scalar


def _header_name(text: str) -> str:
    if not re.fullmatch(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+", text):
        raise ValueError(f"{scalars.shown(text)} cannot be an HTTP header's name")
    return text


VARIABLES = MapOf(TEXT, scalars.variable_name)
PORT = integer(1, 65535)

ENTITY_VALUES = Either(
    "a list of values, or a mapping of entries",
    scalar=ListOf(FILLED),
    sequence=ListOf(FILLED),
    mapping=MapOf(
        Record(
            {"priority": Key(PRIORITY, "Added to the priority of this entry's instances.", 0)}, others=TEXT
        ),
        bare=True,
    ),
)
ENTITIES = MapOf(ENTITY_VALUES, scalars.variable_name)

PYTHON = Key(
    Either(
        "an interpreter, or a mapping with `requirements`",
        scalar=FILLED,
        mapping=Record(
            {
                "requirements": Key(
                    Either(
                        "a list of requirements, or a file of them", scalar=FILLED, sequence=ListOf(FILLED)
                    ),
                    "The packages of an environment that piply builds with uv.",
                    required=True,
                ),
                "version": Key(FILLED, "The Python version to build it on, such as 3.12."),
            }
        ),
    ),
    "An interpreter, a virtualenv, a conda environment, or `requirements` to build one from.",
)
PRELOAD = Key(ListOf(FILLED), "Modules to import once, before functions are forked.")

RUNTIME = {
    "python": PYTHON,
    "preload": PRELOAD,
    "queue": Key(NAME, "Run on the workers of this queue, not on the controller's machine."),
    "serializer": Key(FUNCTION, "Writes a function's return value to its product."),
    "unserializer": Key(FUNCTION, "Reads a product back as the value that later functions get."),
}

DESCRIPTIVE = {
    "title": Key(TEXT, "A name for people to read."),
    "description": Key(TEXT, "What it is for."),
    "tags": Key(ListOf(FILLED), "Words to find and select it by."),
}

NOTIFY = Key(
    ListOf(
        Either(
            "a URL, or a mapping with `url`",
            scalar=Scalar("a URL", FILLED.schema, lambda url: {"url": scalars.filled(url)}),
            mapping=Record(
                {
                    "url": Key(FILLED, "A webhook or an Apprise URL. Keep it in a secret.", required=True),
                    "format": Key(choice("slack", "teams", "json", "apprise"), "Default: told from the URL."),
                },
                partial=False,
            ),
        )
    ),
    "Where to send alerts. A pipeline's list replaces the Workspace's.",
)

BODY = Key(
    Either("text, a mapping or a list", scalar=TEXT, sequence=JSON, mapping=JSON),
    "What is sent. In a request, a mapping or a list goes as JSON.",
)
CA_FILE = Key(FILLED, "A file of certificate authorities to check the server against.")

_CONNECT_TIMEOUT = Key(DURATION, "How long to wait for the connection.", "8s")

REQUEST = {
    "url": Key(FILLED, "The address to request. Data in it is escaped."),
    "method": Key(
        choice("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"),
        "The HTTP method. Default: GET, or POST for a webhook.",
    ),
    "headers": Key(MapOf(TEXT, _header_name), "Request headers."),
    "token": Key(TEXT, "Sent as `Authorization: Bearer`."),
    "body": BODY,
    "expected_status": Key(
        ListOf(integer(100, 599)), "The status codes that count as success. Default: any 2xx."
    ),
    "ca_file": CA_FILE,
    "connect_timeout": _CONNECT_TIMEOUT,
}

SSH = {
    "host": Key(FILLED, "The machine to connect to."),
    "user": Key(FILLED, "The account on it. Default: what ssh's own configuration says."),
    "port": Key(PORT, "Its ssh port.", 22),
    "key_file": Key(FILLED, "The private key to log in with."),
    "ssh_binary": Key(FILLED, "The ssh client.", "ssh"),
    "connect_timeout": _CONNECT_TIMEOUT,
}
CONNECTION = Key(FILLED, "A database URL, or `@name` for one of the Workspace's `connections`.")
