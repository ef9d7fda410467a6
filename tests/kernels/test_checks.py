import numpy as np
import pytest

from mhan.kernels.checks import check_array, check_indices, check_offsets


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("wrong", [np.nan, np.inf, -np.inf])
def test_one_number_that_is_not_finite_is_found_anywhere(dtype, wrong):
    table = np.full((700, 100), -np.finfo(dtype).max, dtype)
    check_array(table, "table")
    table[-1, -1] = wrong
    with pytest.raises(ValueError, match="table: a number is not finite"):
        check_array(table.T, "table")


def test_types_and_shapes():
    check_array(np.zeros((0, 3), np.int16), "rows", (np.float32, np.integer), (None, 3))
    with pytest.raises(ValueError, match="the type int16"):
        check_array(np.zeros(3, np.int16), "rows", np.int32)
    for shape in [(3,), (3, 2), (1, 3, 3)]:
        with pytest.raises(ValueError, match=r"not \(any, 3\)"):
            check_array(np.zeros(shape), "rows", shape=(None, 3))


@pytest.mark.parametrize("wrong", [[-1], [3], [1.0], [True]])
def test_indices(wrong):
    check_indices(np.array([0, 2]), "labels", 3)
    check_indices(np.zeros(0, int), "labels", 0)
    with pytest.raises(ValueError, match="labels"):
        check_indices(np.array(wrong), "labels", 3)


@pytest.mark.parametrize("wrong", [[], [1, 4], [0, 3], [0, 5, 4], [[0, 4]]])
def test_offsets(wrong):
    check_offsets(np.array([0, 0, 4]), "starts", 4)
    with pytest.raises(ValueError, match="starts"):
        check_offsets(np.array(wrong, np.uint32), "starts", 4)
