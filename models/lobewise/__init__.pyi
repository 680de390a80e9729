# The names that __init__.py loads on first use, for editors and type checkers.
from lobewise import radiomics
from lobewise.api import analyze, batch, fit, load_models, validate
from lobewise.errors import DeclinedError

__all__ = ["DeclinedError", "analyze", "batch", "fit", "load_models", "radiomics", "validate"]
__version__: str
