"""Access control. Results for a user are personal data, so a request needs `GEOASSETS_TOKEN` or a loopback host."""

import base64
import ipaddress
import secrets
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from geoassets.common.errors import UserError

TOKEN_ENVIRONMENT_VARIABLE = "GEOASSETS_TOKEN"
_MIN_TOKEN_LENGTH = 16


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback address or `localhost`."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_token(host: str, token: str | None) -> None:
    """Raise `UserError` if `token` is shorter than `_MIN_TOKEN_LENGTH`, or missing for a non-loopback `host`."""
    if (token or not is_loopback(host)) and len(token or "") < _MIN_TOKEN_LENGTH:
        raise UserError(
            "Responses contain personal data, so a non-loopback host requires a token. "
            f"Set {TOKEN_ENVIRONMENT_VARIABLE} to a secret of at least {_MIN_TOKEN_LENGTH} characters."
        )


@dataclass
class AccessControlMiddleware:
    """ASGI middleware that requires `token` or, if there is none, a loopback `Host` header."""

    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (error_response := self._check_headers(Headers(scope=scope))):
            await error_response(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def _check_headers(self, headers: Headers) -> JSONResponse | None:
        """Return an error response, or None if the request is allowed."""
        if self.token:
            if secrets.compare_digest(_parse_credential(headers.get("authorization", "")), self.token.encode()):
                return None
            hint = "Send the token as `Authorization: Bearer TOKEN` or, in a browser, as the password."
            return JSONResponse({"detail": hint}, 401, {"WWW-Authenticate": 'Basic realm="geoassets", charset="UTF-8"'})
        # Prevent DNS rebinding: any site can resolve its own name to loopback, and could then read the responses.
        with suppress(ValueError):
            if is_loopback(urlsplit(f"//{headers.get('host', '')}").hostname or ""):
                return None
        return JSONResponse(
            {
                "detail": "Invalid Host header: use localhost, "
                f"or set {TOKEN_ENVIRONMENT_VARIABLE} to allow other hosts."
            },
            400,
        )


def _parse_credential(authorization: str) -> bytes:
    """Return the password of a Basic `authorization` header, or the token of any other scheme."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1")
