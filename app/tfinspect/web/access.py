"""The gate in front of every route: path prefix, token, Host check and security headers."""

import base64
import hashlib
import hmac
import ipaddress
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tfinspect.web.responses import ADD_SLASH, CONFIRM_SLASH, error_response, is_for_a_person, json_response, page
from tfinspect.web.settings import Settings

_HASHES = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (ADD_SLASH, CONFIRM_SLASH))
_SCRIPTS = " ".join(f"'sha256-{digest}'" for digest in _HASHES)
_HEADERS = {
    "content-security-policy": (
        f"default-src 'self'; img-src 'self' data: blob:; script-src 'self' 'wasm-unsafe-eval' {_SCRIPTS}; "
        "style-src 'self' 'unsafe-inline'; object-src 'none'; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'self'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "private, no-cache",
}
_COOKIE_SECONDS = 30 * 24 * 3600
_MOST_BODY_BYTES = 64 << 20
_TOO_LARGE = "A request may have 64 MiB. Save a longer log into the log directory, or give it to `tfinspect memory`."


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings
        # Browsers share cookies between the ports of a host, so each token has a cookie name of its own.
        digest = hashlib.sha256(f"tfinspect cookie {settings.token}".encode()).hexdigest()
        self._cookie_name, self._cookie_value = f"tfinspect-{digest[:4]}", digest[4:]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        inner = self._without_prefix(scope)
        request = Request(inner or scope)
        by_url = self._matches(request.query_params.get("token"), self._settings.token)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)  # TensorBoard's pages bring a policy of their own.
                if by_url and inner and not self._may_lack_slash(request):
                    headers.append("set-cookie", self._cookie(request))
            await send(message)

        answer = self._answer_here(request, inner is not None, by_url)
        await (answer or self._app)(request.scope, _limited(receive), send_with_headers)

    def _without_prefix(self, scope: Scope) -> Scope | None:
        prefix = self._settings.prefix
        if not scope["path"].startswith(f"{prefix}/"):
            return None
        return {**scope, "path": scope["path"][len(prefix) :]}

    def _answer_here(self, request: Request, under_prefix: bool, by_url: bool) -> Response | None:
        """The response to a request that must not, or need not, reach the routes."""
        path, prefix = request.scope["path"], self._settings.prefix
        if path == "/healthz":
            return json_response({"status": "ok"})
        if self._settings.token:
            if not (by_url or self._has_credentials(request)):
                message = "Open the URL that tfinspect printed, or send its token as “Authorization: Bearer …”."
                title = "That is not the token" if "token" in request.query_params else "This dashboard needs its token"
                response = error_response(request, 401, title, message, ask_token=True)
                response.headers["www-authenticate"] = "Bearer"
                return response
        elif not self._knows_host(name := _host_name(request.headers.get("host", ""))):
            message = f"It does not answer to the name “{name}”. Start it with --allow-host {name}, or with --token."
            return error_response(request, 403, "Unknown host name", message)
        if (length := request.headers.get("content-length", "")).isdecimal() and int(length) > _MOST_BODY_BYTES:
            return error_response(request, 413, "Too large", _TOO_LARGE)
        if not under_prefix:
            if path not in (prefix, "/"):
                return error_response(request, 404, "Not found", f"tfinspect is served under {prefix}/.")
            target = prefix[1:] if path == "/" else prefix.rpartition("/")[2]
            query = request.scope["query_string"].decode("latin-1")  # With its token: the cookie is set down there.
            return RedirectResponse(f"./{quote(target)}/{'?' * bool(query)}{query}")
        if by_url and self._may_lack_slash(request):
            return page(request, "message.html", title="Opening…", message="", script=CONFIRM_SLASH)
        if by_url and path == "/tensorboard/":  # Our pages take the token out of the address bar; TensorBoard won't.
            return relative_redirect("", request)
        return None

    def _may_lack_slash(self, request: Request) -> bool:
        """Without it, the cookie would go to the folder above, and so to the neighbours behind the same proxy."""
        is_top = request.scope["path"] == "/" and not self._settings.prefix
        return is_top and is_for_a_person(request) and "slash" not in request.query_params

    def _has_credentials(self, request: Request) -> bool:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._matches(bearer.strip(), self._settings.token):
            return True
        return self._matches(request.cookies.get(self._cookie_name), self._cookie_value)

    @staticmethod
    def _matches(given: str | None, secret: str | None) -> bool:
        return bool(given and secret and hmac.compare_digest(given.encode(errors="replace"), secret.encode()))

    def _knows_host(self, name: str) -> bool:
        """DNS rebinding needs a name that its attacker controls, which `localhost` and plain addresses never are."""
        allowed = self._settings.allowed_hosts
        if name == "localhost" or name.endswith(".localhost") or "*" in allowed or name in map(_host_name, allowed):
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True

    def _cookie(self, request: Request) -> str:
        secure = "; Secure" * (request.headers.get("x-forwarded-proto") == "https")
        # A page's cookie goes to its folder as the browser sees it, so behind a proxy the neighbours don't get it.
        path = f"Path={quote(self._settings.prefix) or '/'}; " * (request.scope["path"].count("/") > 1)
        attributes = f"{path}Max-Age={_COOKIE_SECONDS}; HttpOnly; SameSite=Lax"
        return f"{self._cookie_name}={self._cookie_value}; {attributes}{secure}"


def _limited(receive: Receive) -> Receive:
    """For a body that comes in chunks, with no length."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b""))) > _MOST_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return counted


def query_without_token(request: Request) -> str:
    if "token" not in request.query_params:
        return request.scope["query_string"].decode("latin-1")
    return urlencode([(key, value) for key, value in request.query_params.multi_items() if key != "token"])


def relative_redirect(target: str, request: Request) -> Response:
    query = query_without_token(request)
    return RedirectResponse(f"./{quote(target)}{'?' * bool(query)}{query}")


def _host_name(host: str) -> str:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().rstrip(".")
