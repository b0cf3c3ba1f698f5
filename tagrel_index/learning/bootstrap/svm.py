"""One LIBSVM problem on a precomputed kernel.

LIBSVM's Python wrapper takes longer to convert a kernel matrix than LIBSVM takes to solve it, so numpy lays it out.
"""

from ctypes import POINTER, c_double, pointer
from functools import lru_cache
from typing import Any

import numpy as np
from libsvm.svm import libsvm, svm_node, svm_parameter, svm_problem

from tagrel_index.arrays import Floats, Mask


@lru_cache(maxsize=256)
def _parameters(cost: float, negative_weight: float) -> Any:
    return svm_parameter(f"-q -t 4 -h 0 -c {cost} -w-1 {negative_weight}")


def solve(gram: Floats, positive: Mask, cost: float) -> tuple[Floats, float]:
    """Train a C-SVM, and return alpha * y for each example and the intercept.

    The negatives together weigh as much as the positives.
    """
    count = len(gram)
    nodes = np.empty((count, count + 1), dtype=svm_node)  # a precomputed row is read by position, not by index
    nodes["value"][:, 0] = np.arange(1, count + 1)
    nodes["value"][:, 1:] = gram
    addresses = (nodes.ctypes.data + np.arange(count) * nodes.strides[0]).astype(np.uintp)
    labels = np.where(positive, 1.0, -1.0)

    problem = svm_problem.__new__(svm_problem)
    problem.l = count
    problem.y = labels.ctypes.data_as(POINTER(c_double))
    problem.x = addresses.ctypes.data_as(POINTER(POINTER(svm_node)))
    parameters = _parameters(cost, round((labels > 0).sum() / (labels < 0).sum(), 6))
    libsvm.svm_set_print_string_function(parameters.print_func)
    trained = libsvm.svm_train(problem, parameters)
    try:
        model = trained.contents
        support = np.array(model.sv_indices[: model.l], dtype=int) - 1
        return np.bincount(support, model.sv_coef[0][: model.l], count).astype(np.float32), -model.rho[0]
    finally:
        libsvm.svm_free_and_destroy_model(pointer(trained))
