"""Why a connection failed, from gRPC's words to a fixed reason and its fix."""

import re
from datetime import UTC, datetime

from fedwright.common.errors import FedwrightError
from fedwright.transport.certificates import Credentials, expiry

UNREACHABLE = "HubUnreachable"

_CAUSES = (
    (
        "CertificateExpired",
        "certificate has expired|certificate is not yet valid",
        "its certificate has expired or is not yet valid; check the clocks at both ends",
    ),
    (
        "WrongHostName",
        "Hostname Verification|is not in peer certificate",
        "its certificate is the hub's, but for another host name; the proxy at the hub must route by TLS server name",
    ),
    (
        "WrongAuthority",
        "CERTIFICATE_VERIFY_FAILED",
        "its certificate is from another authority; check the address, exempt it from TLS inspection, "
        "and if the hub was installed anew, ask for a new invitation",
    ),
    (
        "ProxyRefused",
        "HTTP proxy returned response code",
        "the CONNECT proxy does not reach it; allow that host and port there, and check the proxy's credentials",
    ),
)


def explain(address: str, details: str, credentials: Credentials) -> FedwrightError:
    # A server that refuses a certificate only hangs up, so this cause has to be found at home.
    if credentials.certificate and (end := expiry(credentials.certificate)) < datetime.now(UTC):
        text = f"our own certificate expired on {end:%Y-%m-%d}; check the clock, or ask the hub for a new invitation"
        return FedwrightError(f"cannot use {address}: {text}", reason="OwnCertificateExpired")
    for reason, pattern, text in _CAUSES:
        if re.search(pattern, details):
            return FedwrightError(f"cannot use {address}: {text}", reason=reason)
    said = re.sub(r"[^ -~]", "?", details[-200:])
    return FedwrightError(f"cannot reach {address} ({said}); check the firewall and any proxy", reason=UNREACHABLE)
