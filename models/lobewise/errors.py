"""The library's one refusal."""


class DeclinedError(ValueError):
    """This input cannot be used, and trying again will not help.

    The message names the cause in plain words and holds no patient details: users read it on
    standard error, in HTTP problems and as the reason of a skipped study.
    """
