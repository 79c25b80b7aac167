"""Each form of an instruction gives on the PTX machine what it gave on a GPU."""

import json

import numpy as np
import pytest
from ptx_forms import APPROXIMATE, EXACT
from ptx_operands import COUNT
from ptx_recording import HEADER, RECORD, THREADS, Trial, decode_sample

from kvassay import _worker_loop

RECORDED = json.loads(RECORD.read_text())


def run(form):
    trial = Trial(form)
    begin = trial.cells.ctypes.data
    kernel = _worker_loop.load_ptx(HEADER + trial.ptx, "trial")
    grid, bounds = (COUNT // THREADS, 1, 1), (begin, begin + trial.cells.nbytes)
    assert _worker_loop.run_ptx(kernel, grid, THREADS, 0, [begin], lambda _: bounds) == ""
    return trial


def test_exact_forms_give_the_gpu_s_bits():
    assert [form for form in EXACT if run(form).digest() != RECORDED["digests"][form]] == []


@pytest.mark.parametrize("form", APPROXIMATE)
def test_an_approximate_form_is_within_its_documented_error_of_the_gpu(form):
    relative, absolute = APPROXIMATE[form]
    np.testing.assert_allclose(
        run(form).sample(), decode_sample(RECORDED["samples"][form]), relative, absolute
    )
