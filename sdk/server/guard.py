"""Who is let in, and with how much. Every request and WebSocket passes here first."""

import asyncio
import hashlib
import ipaddress
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sdk.server.limits import Limits, refusal

PAGES = {"/": "index.html", "/obs": "obs.html", "/docs": "docs.html"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    names: Collection[str] = ("localhost",)
    token: str | None = None

    def answers_to(self, host: str) -> bool:
        """Another site can point its own name at this machine, but cannot pass for an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return "@" not in host and (
                name in self.names or ipaddress.ip_address(name).is_loopback or bool(self.token)
            )
        except ValueError:
            return False

    def accepts(self, token: str) -> bool:
        return self.token is None or secrets.compare_digest(token.encode(), self.token.encode())


class Guard:
    def __init__(self, app: ASGIApp, access: Access, limits: Limits) -> None:
        self._app, self._access, self._limits = app, access, limits
        self._requests = self._arriving_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request, received, is_whole = HTTPConnection(scope), 0, scope["type"] != "http"

        async def receive_within_limits() -> Message:
            nonlocal received, is_whole
            if is_whole:
                return await receive()
            try:
                async with asyncio.timeout(self._limits.stalled_seconds):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "The upload has stalled. Send it again.") from None
            size, is_whole = len(message.get("body", b"")), not message.get("more_body")
            received, self._arriving_bytes = received + size, self._arriving_bytes + size
            self._check_size(request, received)
            if size and self._arriving_bytes > self._limits.stored_bytes:
                raise HTTPException(429, "Too much is being uploaded at once. Try again in a moment.")
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
                token = self._access.token
                if token and scope["path"] in PAGES and "token" in request.query_params and message["status"] == 200:
                    headers["Set-Cookie"] = f"{_cookie(request)}={quote(token)}; Path=/; HttpOnly; SameSite=Lax"
            await send(message)

        try:
            self._admit(request)
        except HTTPException as refused:
            return await refusal(refused.status_code, refused.detail)(scope, receive, send)
        self._requests += 1
        try:
            return await self._app(scope, receive_within_limits, send_with_headers)
        finally:
            self._requests -= 1
            self._arriving_bytes -= received

    def _admit(self, request: HTTPConnection) -> None:
        headers, host = request.headers, request.headers.get("host", "")
        if not self._access.answers_to(host):
            raise HTTPException(403, "This server does not answer to that name. Use its address, or add --allow-host.")
        if _is_from_another_site(request, host):
            raise HTTPException(403, "Other sites' pages may not use this server. Open its own page.")
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        given = [request.query_params.get("token", ""), unquote(request.cookies.get(_cookie(request), ""))]
        if not any(map(self._access.accepts, [*given, bearer if scheme.lower() == "bearer" else ""])):
            raise HTTPException(
                401, "A token is needed. Open the link that `impasto serve` printed, or send it as Bearer."
            )
        self._check_size(request, int(headers.get("content-length", 0)))
        if self._requests >= self._limits.requests:
            raise HTTPException(
                429, f"The server takes {self._limits.requests} requests at once. Try again in a moment."
            )

    def _check_size(self, request: HTTPConnection, size: int) -> None:
        limits, is_form = (
            self._limits,
            request.headers.get("content-type", "").lower().startswith("multipart/form-data"),
        )
        by_path = dict.fromkeys(("/uploads", "/jobs"), limits.video_bytes)
        most = by_path.get(request.scope["path"], limits.picture_bytes) if is_form else limits.text_bytes
        if size > most:
            cure = "Send a smaller file, or use `impasto stylize`" if is_form else "Send files as multipart/form-data"
            raise HTTPException(413, f"The request is over the limit of {most / 1e6:g} MB. {cure}.")


def _is_from_another_site(request: HTTPConnection, host: str) -> bool:
    headers = request.headers
    if "origin" in headers:
        return headers["origin"].lower() not in (f"http://{host.lower()}", f"https://{host.lower()}")
    follows_link = headers.get("sec-fetch-dest") == "document" and request.scope["path"] in PAGES
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not follows_link


def _cookie(request: HTTPConnection) -> str:
    """Cookies take no notice of ports, and a machine may run several servers."""
    return "impasto-" + hashlib.sha256(request.headers.get("host", "").encode()).hexdigest()[:8]
