class MlpCacheError(ValueError):
    """An argument, a file or a model cannot be used. The message has the cause and the remedy."""


class WrongModelError(MlpCacheError):
    """The table was built for other weights."""
