"""What a case can do with, in place of a new build of a large model and its whole batch."""

from nncompat import Shortcut

ANY_INSTANCE: tuple[Shortcut, ...] = ("copy",)
# For a property of the path through the model, whatever the values.
ANY_SAMPLES: tuple[Shortcut, ...] = ("copy", "two samples")
# For a comparison of values, which a masked sample would pass whatever the model does.
TYPICAL_SAMPLES: tuple[Shortcut, ...] = ("copy", "two typical samples")
