"""URLs from the user's settings, on their way into a sandbox."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from sandboxrun.common.hosts import as_address, join_authority, normal_host


def rule_for(url: str) -> str | None:
    """The allow-list entry for a web URL. None for any other, and for this machine, which a sandbox cannot reach."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and (host := normal_host(parts.hostname or "")):
            is_here = address.is_loopback if (address := as_address(host)) else f".{host}".endswith(".localhost")
            # A login with a raw "/" or "#" would be taken for the host and the path. npm's scopes follow a "/".
            has_loose_login = re.search("(?<!/)@", f"{parts.path}?{parts.query}#{parts.fragment}")
            if not (is_here or has_loose_login):
                rule = join_authority(host, parts.port or 0)
                return rule if parts.port not in (None, 80, 443) else rule.rpartition(":")[0]
    return None


def without_login(url: str) -> str:
    """Also without the query, where some mirrors take a token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
