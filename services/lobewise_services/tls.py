"""TLS contexts. Python's defaults already demand TLS 1.2, as DICOM's BCP 195 profile does."""

import ssl

from lobewise.errors import DeclinedError
from lobewise_services.settings import Settings, Trust


def server_context(settings: Settings) -> ssl.SSLContext | None:
    """For the listener. With a client authority set, every caller must show a certificate."""
    if settings.dicom_tls_cert_file is None:
        return None
    authority = settings.dicom_tls_client_ca_file
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
        context.load_cert_chain(settings.dicom_tls_cert_file, settings.dicom_tls_key_file)
    except OSError as error:
        raise DeclinedError(f"the DICOM TLS certificate or key cannot be used: {error}") from None
    if authority:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_context(trust: Trust) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=trust.ca_file)
    if trust.cert_file:
        context.load_cert_chain(trust.cert_file, trust.key_file)
    return context
