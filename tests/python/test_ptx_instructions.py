"""Each form of an instruction gives on the PTX machine what it gave on a GPU."""

import ctypes
import importlib
import json

import numpy as np
import pytest
from ptx_forms import APPROXIMATE, EXACT
from ptx_operands import COUNT
from ptx_recording import HEADER, RECORD, THREADS, Trial, decode_sample

from kvassay import _worker_loop

RECORDED = json.loads(RECORD.read_text())


@pytest.fixture(scope="module")
def run():
    ctypes.CDLL(_worker_loop.__file__, ctypes.RTLD_GLOBAL)
    machine = importlib.import_module("kvassay._ptx.machine")

    def run_form(form):
        trial = Trial(form)
        begin = trial.cells.ctypes.data
        machine.serve_framework(lambda _: (begin, begin + trial.cells.nbytes))
        kernel = machine.load_triton((HEADER + trial.ptx).encode(), "trial")
        assert machine.launch(kernel, (COUNT // THREADS, 1, 1), THREADS, 0, [begin]) == ""
        return trial

    return run_form


def test_exact_forms_give_the_gpu_s_bits(run):
    assert [form for form in EXACT if run(form).digest() != RECORDED["digests"][form]] == []


@pytest.mark.parametrize("form", APPROXIMATE)
def test_an_approximate_form_is_within_its_documented_error_of_the_gpu(run, form):
    relative, absolute = APPROXIMATE[form]
    np.testing.assert_allclose(
        run(form).sample(), decode_sample(RECORDED["samples"][form]), relative, absolute
    )
