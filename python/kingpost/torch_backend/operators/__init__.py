"""ATen's operators in terms of kingpost's. table.py says what a translation is."""

from . import elementwise, images, indexing, layers, layout, recurrent, reductions
from .table import Translation, translated_names, translation_of

__all__ = ["Translation", "translated_names", "translation_of"]
_MODULES_THAT_FILL_THE_TABLE = (
    elementwise,
    images,
    indexing,
    layers,
    layout,
    recurrent,
    reductions,
)
