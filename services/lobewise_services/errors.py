"""Why the store turns a request down. Each is a DeclinedError, with a message fit for users."""

from lobewise.errors import DeclinedError


class NotFoundError(DeclinedError):
    """There is no such study, report version or delivery."""


class StaleVersionError(DeclinedError):
    """The report has changed since the version that the request was based on."""


class ConflictError(DeclinedError):
    """The study's present state does not allow this."""


class VersionRequiredError(ConflictError):
    """The request would replace a reader's work, and does not say which version it has seen."""
