"""Which SOP classes and transfer syntaxes are accepted."""

from collections.abc import Iterable
from functools import lru_cache

from pydicom.uid import UID, AllTransferSyntaxes
from pynetdicom import AllStoragePresentationContexts, build_context
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from lobewise.volume.header import CT_SOP_CLASSES, DECODABLE_TRANSFER_SYNTAXES

STORAGE_CLASSES = frozenset(context.abstract_syntax for context in AllStoragePresentationContexts)
# With these the pixels are elsewhere, and the data set may be deflated.
_BY_REFERENCE = "JPIP"
ANY_SYNTAX = tuple(
    dict.fromkeys(
        [
            *DECODABLE_TRANSFER_SYNTAXES,
            *(syntax for syntax in AllTransferSyntaxes if _BY_REFERENCE not in syntax.keyword),
        ]
    )
)


def transfer_syntaxes_for(sop_class: str) -> tuple[UID, ...]:
    """Best first. CT must be decodable; the rest of a study is only kept, so it may be anything."""
    return DECODABLE_TRANSFER_SYNTAXES if sop_class in CT_SOP_CLASSES else ANY_SYNTAX


def is_storable(sop_class: UID) -> bool:
    """Vendors' private classes, and ones newer than pydicom, come with real studies too."""
    return (
        sop_class in STORAGE_CLASSES
        or not sop_class.type
        or sop_class.keyword.endswith(("Storage", "StorageRetired", "StorageTrial"))
    )


def supported_contexts(proposed: Iterable[PresentationContext]) -> list[PresentationContext]:
    """What we support of what one caller proposes, with C-ECHO always."""
    classes = {context.abstract_syntax for context in proposed}
    stored = (sop_class for sop_class in classes if sop_class and is_storable(sop_class))
    return [context_for(sop_class) for sop_class in (Verification, *stored)]


@lru_cache(maxsize=512)
def context_for(sop_class: UID) -> PresentationContext:
    """Kept, since building them would take longer than all the rest of an association."""
    if sop_class == Verification:
        return build_context(sop_class)
    return build_context(sop_class, list(transfer_syntaxes_for(sop_class)))
