"""What /click makes of a link that has been through a mail program."""

import re
from string import Template

from fastapi import Response
from fastapi.responses import HTMLResponse

from ..service.schemas.errors import Problem
from .call import Call

PAGE = Template("""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>This link does not work</title>
<style>body { font: 18px/1.5 sans-serif; max-width: 32em; margin: 15vh auto; padding: 1em }</style>
<h1>This link does not work</h1>
<p>$reason</p>
</html>""")
NO_URL = "It has no page to lead to. Please tell whoever sent it to you."
UNKNOWN = (
    "It may have been cut off, or its offer may have ended. If you copied it from a message, "
    "check that you have all of it."
)


def token_in(text: str) -> str:
    """Without the punctuation of the sentence that the link stood in."""
    return re.split("[^0-9a-z]", text.removeprefix("/"), maxsplit=1)[0]


def dead_link(call: Call, problem: Problem) -> Response:
    """A page for a person. A program gets the usual error."""
    if b"text/html" not in call.headers.get(b"accept", b""):
        raise problem
    reason = NO_URL if problem.code == "no_url" else UNKNOWN
    return HTMLResponse(PAGE.substitute(reason=reason), problem.status)
