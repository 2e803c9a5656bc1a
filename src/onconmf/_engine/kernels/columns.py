"""Selection of the columns of a CSR matrix, with sorted indices in the result."""

import numpy as np

from .arrays import Array
from .jit import compile_exact_kernel


@compile_exact_kernel
def count_selected_entries(indptr: Array, indices: Array, column_map: Array, new_indptr: Array) -> None:
    """Fill `new_indptr` for the entries whose `column_map`, their column in the result, is not -1."""
    count = 0
    new_indptr[0] = 0
    for row in range(len(indptr) - 1):
        for entry in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            count += column_map[np.uintp(indices[entry])] >= 0
        new_indptr[row + 1] = count


@compile_exact_kernel
def copy_selected_entries(
    indptr: Array,
    indices: Array,
    data: Array,
    column_map: Array,
    order: Array,
    new_indices: Array,
    new_data: Array,
) -> None:
    """Copy the selected entries. `new_indices` and `new_data` have one spare element at the end.

    `order` is empty if `column_map` preserves the order of the columns. Otherwise it has a zero for each new column,
    and one spare. A row is then sorted by scattering its entries into it, which is faster than comparisons.
    """
    position = np.uintp(0)
    for row in range(len(indptr) - 1):
        entries = range(np.uintp(indptr[row]), np.uintp(indptr[row + 1]))
        if not len(order):
            for entry in entries:
                column = column_map[np.uintp(indices[entry])]
                new_indices[position] = column
                new_data[position] = data[entry]
                position += np.uintp(column >= 0)
            continue
        for entry in entries:
            order[np.uintp(column_map[np.uintp(indices[entry])] + 1)] = entry + 1
        for column in range(len(order) - 1):
            marked_entry = order[column + 1]
            order[column + 1] = 0
            new_indices[position] = column
            new_data[position] = data[np.uintp(max(marked_entry - 1, 0))]
            position += np.uintp(marked_entry > 0)
