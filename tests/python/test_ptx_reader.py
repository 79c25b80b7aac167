"""No text crashes the code that reads and decodes PTX."""

import os
import subprocess
from pathlib import Path

from ptx_forms import APPROXIMATE, EXACT
from ptx_recording import HEADER, Trial

CALLS_AND_BRANCHES = """
.file 1 "a.cu"
.global .align 8 .u64 table[2] = {1, generic(table)+4};
.extern .shared .align 16 .b8 dynamic[];
.func (.param .b32 result) same(.param .b32 value) {
  .reg .b32 %r<2>; .local .align 8 .b8 frame[8];
  .loc 1 2 3, function_name $L__name, inlined_at 1 8 9
  ld.param.b32 %r1, [value+0]; st.param.b32 [result+0], %r1; ret;
}
.entry caller(.param .u32 count) .maxntid 64, 1, 1 {
  .reg .pred %p<2>; .reg .b32 %r<3>;
  targets: .branchtargets again, done;
  again: { .param .b32 given; .param .b32 taken; @!%p1 call.uni (taken), same, (given); }
  mov.u32 %r1, dynamic; brx.idx %r1, targets; @%p1 bra again;
  done: exit;
}
"""


def test_it_survives_fuzzing(tmp_path):
    seeds = [CALLS_AND_BRANCHES, *(Trial(form).ptx for form in [*EXACT[::3], *APPROXIMATE])]
    for number, text in enumerate(seeds):
        (tmp_path / f"{number}.ptx").write_text(HEADER + text)
    fuzzer = Path(os.environ["KVASSAY_BUILD_DIR"]) / "bin/kvassay-fuzz-ptx"
    command = [fuzzer, "-max_total_time=60", "-timeout=20", "-verbosity=0", tmp_path]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-5000:]
