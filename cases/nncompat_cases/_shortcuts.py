"""What a case can do with, in place of a new build of a large model and its whole batch."""

from nncompat import Shortcut

ANY_INSTANCE: tuple[Shortcut, ...] = ("copy",)
# For a property of the model's structure, which no sample's values can break.
ANY_SAMPLES: tuple[Shortcut, ...] = ("copy", "two samples")
