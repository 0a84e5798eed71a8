"""What a rule's `when` can ask about the code around a hit."""

import ast
from collections.abc import Callable, Iterator
from itertools import islice

from nncompat.migration.scan.conditions import (
    age,
    checkpoints,
    containers,
    tensors,
    training,
    variables,
)
from nncompat.migration.scan.context import Context
from nncompat.migration.scan.guards import under_device_test, under_test_of
from nncompat.migration.scan.hits import Hit
from nncompat.migration.scan.patterns import pattern

CONDITIONS: dict[str, Callable[[Hit, Context], object]] = {
    "after-step-on-retained-graph": training.after_step_on_retained_graph,
    "away-from-numpy": tensors.away_from_numpy,
    "away-from-pandas": lambda hit, file: file.has_torch and "pandas" not in file.used,
    "backend-function": variables.backend_function,
    "base-of-class-without-static-forward": variables.legacy_function,
    "before-training-in-loop": training.before_training_in_loop,
    "beside-recurrent-layers": lambda hit, file: file.mentions("RNN|LSTM|GRU|weight_hh"),
    "beside-variables": lambda hit, file: file.has_variables,
    "decays-step-by-step": training.decays_step_by_step,
    "else-of-variable-test": variables.else_of_variable_test,
    "from-1.0-or-later": lambda hit, file: file.start is not None and file.start >= (1, 0),
    "function-or-used-as-pair": tensors.function_or_pair,
    "gradient-read-before-backward": training.gradient_read_before_backward,
    "imports": lambda hit, file: isinstance(hit.node, ast.alias),
    "in-code-that-may-be-older": age.may_be_older,
    "in-python-2": lambda hit, file: file.python_2 and "__future__.division" not in file.used,
    "loads-only-weights": checkpoints.loads_only_weights,
    "mapping": containers.is_mapping,
    "may-record-gradients": tensors.may_record_gradients,
    "old-name": age.is_old_name,
    "only-ever-read-as-number": variables.only_read_as_number,
    "only-grey-images": lambda hit, file: (
        file.mentions("MNIST")
        and not file.mentions("CIFAR|ImageFolder|SVHN|STL|LSUN|RGB|repeat|Grayscale|expand")
    ),
    "read-as-number-beside-variables": variables.read_as_number,
    "reduced-past-first-dimension": tensors.reduced_past_first_dimension,
    "reshapes-in-place": variables.reshapes_in_place,
    "result-set-as-attribute": tensors.result_set_as_attribute,
    "returned-by-code-that-may-be-older": age.is_returned,
    "same-dimension-as-reduction": tensors.same_dimension_as_reduction,
    "takes-whole-numbers": containers.takes_whole_numbers,
    "tensors-from-before-the-change": age.tensors_from_before,
    "under-device-test": lambda hit, file: under_device_test(hit),
    "under-training-test": lambda hit, file: under_test_of(r"\btraining\b", hit),
}


def _excuses(hit: Hit, file: Context) -> Iterator[bool]:
    around = list(islice(hit.ancestors(), 2))
    for text in hit.rule.exceptions():
        found = (pattern(text).match(node, file.values) for node in around)
        yield any(holes and holes["IT"] is hit.node for holes in found)


def holds(hit: Hit, file: Context) -> bool:
    """Whether the rule's `when` is true here, and none of its `unless`."""
    name = hit.rule.when.removeprefix("not ")
    if name and bool(CONDITIONS[name](hit, file)) != (name == hit.rule.when):
        return False
    return not any(_excuses(hit, file))
