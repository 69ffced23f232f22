"""The local mode has no login, so it serves this machine alone."""

import ipaddress
from urllib.parse import urlsplit

from flask import abort, request

ELSEWHERE = "To serve other machines, run the deployed mode, which has accounts: see docs/deploying.md."
PROXIED = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")


def only_this_machine() -> None:
    if not is_loopback(request.remote_addr or "") or is_proxied():
        abort(403, f"This app serves only the machine that it runs on. {ELSEWHERE}")
    # A site can point its own name at 127.0.0.1, and would then count as this app's origin.
    if not names_this_machine(request.host_url):
        abort(403, f"This app answers only as localhost or 127.0.0.1. {ELSEWHERE}")
    own_page = request.origin in (None, request.host_url.rstrip("/"))
    own_page &= request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    if request.method not in ("GET", "HEAD") and not own_page:
        abort(403, f"Another site's page may not post to this app. {ELSEWHERE}")


def is_proxied() -> bool:
    return any(header in request.headers for header in PROXIED)


def names_this_machine(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        return False
    return host == "localhost" or is_loopback(host)


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
