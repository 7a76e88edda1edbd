"""Fills a text body in the way that its content type keeps data data."""

from urllib.parse import quote

from piply.plan.substitution import json_body
from piply.plan.substitution.template import Lookup, Template, as_bytes, as_text

FORM = "application/x-www-form-urlencoded"
# A parser turns a bare carriage return into a newline, and a newline or tab in an attribute into a space.
_XML_ESCAPES = {ord(character): f"&#{ord(character)};" for character in "&<>\"'\t\n\r"}


def render(template: Template, lookup: Lookup, media_type: str) -> str:
    is_markup = media_type.endswith(("/xml", "+xml", "/html"))
    # A body that is one placeholder is a whole document, which someone else has encoded.
    if not (is_markup or media_type == FORM) or not template.text.strip("\0\n"):
        return json_body.render(template, lookup)
    values = ((hole, as_text(lookup(hole))) for hole in template.holes)
    if is_markup:
        return template.fill(value.translate(_XML_ESCAPES) for _, value in values)
    return template.fill(quote(as_bytes(value, hole), safe="") for hole, value in values)
