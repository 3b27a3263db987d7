"""Detection and redaction of credentials in URLs."""

import re

_URL_PATTERN = re.compile(r"(?i)\b([a-z][a-z\d+.-]*://)(?:[^\s/]*@)?([^\s/?#'\"]*)[^\s'\"]*")
_REQUEST_TARGET_PATTERN = re.compile(r"(?<=url: )/\S*")
"""A path and query without their host, as in the exceptions of urllib3 and requests."""
_CREDENTIAL_PATTERN = re.compile(
    r"://[^/]*@"
    r"|[?&][\w-]*(key|token|secret|sig|auth|pass|code|cred|id|tk)[\w-]*=[^&{]"
    r"|[/=](?=[\w-]*\d)(?=[\w-]*[a-z])[a-z\d-]{20,}(?![\w-])",
    re.IGNORECASE,
)


def redact_urls(text: str) -> str:
    """Return `text` with each URL reduced to its scheme and host, since any other part may contain a secret."""
    return _REQUEST_TARGET_PATTERN.sub("", _URL_PATTERN.sub(r"\1\2", text))


def has_credentials(url: str) -> bool:
    """Return whether `url` has user info, a query parameter named like a key, or a part that looks like a token."""
    return bool(_CREDENTIAL_PATTERN.search(url))
