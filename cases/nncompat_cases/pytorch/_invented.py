"""Inputs that a case makes up, which the model need not take."""

from weakref import WeakKeyDictionary

from nncompat import Example, Trial
from nncompat.simulation import session
from nncompat_cases.pytorch._toolkit import calling, placing, torch, trees

_on_the_host: WeakKeyDictionary[Trial, object] = WeakKeyDictionary()


def _has_indices_on_a_gpu(example: Example) -> bool:
    integers = torch.int32, torch.int64
    inputs = trees.input_tensors(example).values()
    return not session.active and any(t.is_cuda and t.dtype in integers for t in inputs)


def vetted(trial: Trial, example: Example) -> Example:
    """Raises if the model does on the CPU: on a GPU, a bad index ends CUDA for the process."""
    if _has_indices_on_a_gpu(example):
        if trial not in _on_the_host:
            _on_the_host[trial] = trial.build(host=True).model
        calling.call(placing.move(example.on(_on_the_host[trial]), "cpu"))
    return example
