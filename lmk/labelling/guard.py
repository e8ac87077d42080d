"""Who may call the server.

It listens on the loopback address, but any site that the user visits can send requests there, and so can other users of
the computer. So every address begins with a secret, and a request must come from the page itself.
"""

import hmac
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Response
from werkzeug.exceptions import Forbidden

HOST = "127.0.0.1"

_NAMES = HOST, "localhost"  # with any port, since an SSH tunnel may have another
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guarded(application: WSGIApplication, token: str) -> WSGIApplication:
    """The application, mounted at ``/TOKEN``."""

    def handle(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        given, slash, rest = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        if not (hmac.compare_digest(given.encode(), token.encode()) and _is_from_the_page(environ)):
            return Forbidden("Open the whole address that lmk label printed.")(environ, start)
        return application(environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": slash + rest}, start)

    return handle


def with_security_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _is_from_the_page(environ: WSGIEnvironment) -> bool:
    """A site can point its own name at the loopback address, but its requests then bear that name."""
    host = environ.get("HTTP_HOST", "")
    opened = environ.get("HTTP_SEC_FETCH_MODE") == "navigate" and environ["REQUEST_METHOD"] == "GET"  # as by a link
    return (
        host.partition(":")[0] in _NAMES
        and environ.get("HTTP_ORIGIN", f"http://{host}") == f"http://{host}"
        and (opened or environ.get("HTTP_SEC_FETCH_SITE", "none") in ("none", "same-origin"))
    )
