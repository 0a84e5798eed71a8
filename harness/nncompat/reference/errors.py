"""The errors that the reference framework raises on purpose."""


class BackendUnavailable(RuntimeError):
    """A backend cannot run a kernel on this machine."""

    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason, remedy)
        self.reason = reason
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.reason}. {self.remedy}"


class UnsupportedType(TypeError):
    """The device cannot compute in an element type."""


class SharingError(ValueError):
    """An operation refused because it would break, or rely on, broken weight sharing."""


class FileFormatError(ValueError):
    """A model file is damaged, or holds something that cannot be loaded."""


class LayerError(RuntimeError):
    """A layer failed. The original error is the `__cause__`."""

    def __init__(self, layer: str, problem: str) -> None:
        super().__init__(layer, problem)
        self.layer = layer
        self.problem = problem
        self.layer_path = ""
        self.raised_by: object = None  # The outermost module that the error has left so far.

    @property
    def blame(self) -> dict[str, str]:
        """The layer at fault, as the harness reads it."""
        return {"module": self.layer_path}

    def __str__(self) -> str:
        where = f" at {self.layer_path}" if self.layer_path else ""
        return f"{self.layer}{where}: {self.problem}"
