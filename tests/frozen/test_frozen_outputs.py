"""Each seeded analysis still gives its frozen outputs, up to the rounding of another processor."""

import numpy as np
import pytest
from frozen.cases import CASES, OUTPUT_DIRECTORY, run_case


@pytest.mark.parametrize("name", CASES)
def test_outputs_match_frozen_reference(name):
    actual = run_case(name)
    with np.load(OUTPUT_DIRECTORY / f"{name}.npz") as frozen:
        assert set(actual) == set(frozen)
        for field, expected in frozen.items():
            tolerance = 2e-3 * np.nanmax(np.abs(expected)) if expected.dtype.kind == "f" else 0
            np.testing.assert_allclose(actual[field], expected, rtol=0, atol=tolerance, err_msg=field)
