"""Runs the forms of ptx_forms.py. As a script, it records their results on a GPU of sm_90."""

import base64
import ctypes
import hashlib
import json
import re
import zlib
from pathlib import Path

import numpy as np
from ptx_forms import APPROXIMATE, EXACT
from ptx_operands import COUNT, element_of, values_of, width_of

RECORD = Path(__file__).with_name("ptx_results.json")
THREADS = 64
RECORDED_VALUES = slice(0, COUNT, 7)  # Of an approximate form.
OPERAND = re.compile(r"([<>])(\w+)")
HEADER = ".version 8.4\n.target sm_90\n.address_size 64\n"
KERNEL = """
.visible .entry {name}(.param .u64 cells) {{
  .reg .b16 %x16; .reg .b32 %x32, %thread, %shared; .reg .b64 %x64, %cell, %global;
  .shared .align 16 .b8 own_bytes[1024];
  {declarations}
  mov.u32 %thread, %tid.x; mov.u32 %shared, own_bytes; mad.lo.u32 %shared, %thread, 16, %shared;
  mov.u32 %x32, %ctaid.x; mad.lo.u32 %thread, %x32, 64, %thread;
  ld.param.u64 %x64, [cells];
  mad.wide.u32 %global, %thread, 16, %x64; mad.wide.u32 %cell, %thread, 8, %x64;
  {loads}
  {form};
  {stores}
  ret;
}}
"""


class Trial:
    """A kernel in which each thread runs the form once. Each operand is a row of `cells`."""

    SCRATCH_ROWS = 2

    def __init__(self, form, name="trial"):
        self.operands = OPERAND.findall(form)
        self.cells = np.zeros((self.SCRATCH_ROWS + len(self.operands), COUNT), np.uint64)
        declarations, loads, stores = [], [], []
        for index, (direction, kind) in enumerate(self.operands):
            row = self.SCRATCH_ROWS + index
            width, register, cell = width_of(kind), f"%o{index}_", f"[%cell+{row * COUNT * 8}]"
            declarations.append(f".reg .{'pred' if width == 1 else f'b{width}'} {register};")
            if direction == "<":
                self.cells[row] = values_of(kind, len(loads))
                loads.append(
                    f"ld.global.u32 %x32, {cell}; setp.ne.u32 {register}, %x32, 0;"
                    if width == 1
                    else f"ld.global.b{width} {register}, {cell};"
                )
            else:
                stores.append(
                    f"selp.u32 %x32, 1, 0, {register}; st.global.u32 {cell}, %x32;"
                    if width == 1
                    else f"st.global.b{width} {cell}, {register};"
                )
        numbers = iter(range(len(self.operands)))
        self.ptx = KERNEL.format(
            name=name,
            declarations=" ".join(declarations),
            loads=" ".join(loads),
            form=OPERAND.sub(lambda _: f"%o{next(numbers)}_", form),
            stores=" ".join(stores),
        )

    def results(self):
        """Each output's values. All NaNs count as one, as PTX does not say which it gives."""
        for row, (direction, kind) in zip(
            self.cells[self.SCRATCH_ROWS :], self.operands, strict=True
        ):
            if direction == "<":
                continue
            if not (dtype := element_of(kind)):
                yield row
                continue
            with np.errstate(invalid="ignore"):
                values = row.astype(f"u{width_of(kind) // 8}").view(dtype).astype(np.float64)
            yield np.where(np.isnan(values), np.nan, values)

    def digest(self):
        return hashlib.sha256(b"".join(each.tobytes() for each in self.results())).hexdigest()[:12]

    def sample(self):
        (values,) = self.results()
        return values[RECORDED_VALUES]


def decode_sample(text):
    return np.frombuffer(zlib.decompress(base64.b64decode(text)))


def run_on_gpu(trials):
    """Gives the GPU's name."""
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name, *arguments):
        if status := getattr(driver, name)(*arguments):
            raise RuntimeError(f"{name} gave the error {status}")

    context, module, function, memory = (ctypes.c_void_p() for _ in range(4))
    name = ctypes.create_string_buffer(100)
    call("cuInit", 0)
    call("cuDeviceGetName", name, len(name), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call(
        "cuModuleLoadData",
        ctypes.byref(module),
        (HEADER + "".join(each.ptx for each in trials)).encode(),
    )
    call(
        "cuMemAlloc_v2",
        ctypes.byref(memory),
        ctypes.c_size_t(max(each.cells.nbytes for each in trials)),
    )
    for index, trial in enumerate(trials):
        cells, size = ctypes.c_void_p(trial.cells.ctypes.data), ctypes.c_size_t(trial.cells.nbytes)
        call("cuModuleGetFunction", ctypes.byref(function), module, f"trial{index}".encode())
        call("cuMemcpyHtoD_v2", memory, cells, size)
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
        call(
            "cuLaunchKernel",
            function,
            COUNT // THREADS,
            1,
            1,
            THREADS,
            1,
            1,
            0,
            None,
            arguments,
            None,
        )
        call("cuMemcpyDtoH_v2", cells, memory, size)
    return name.value.decode()


def record():
    forms = [*EXACT, *APPROXIMATE]
    trials = {form: Trial(form, f"trial{index}") for index, form in enumerate(forms)}
    results = {
        "gpu": run_on_gpu(list(trials.values())),
        "digests": {form: trials[form].digest() for form in EXACT},
        "samples": {
            form: base64.b64encode(zlib.compress(trials[form].sample().tobytes())).decode()
            for form in APPROXIMATE
        },
    }
    RECORD.write_text(json.dumps(results, indent=1) + "\n")
    return trials


if __name__ == "__main__":
    record()
