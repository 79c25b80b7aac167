"""Beside the PTX machine, PyTorch keeps the host and the GPU apart as it does with a real GPU."""

import importlib.util
import json
import sys

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="it needs PyTorch")

# `gpu` and `host` are vectors of four floats, and `at` holds indices on the host.
OUTCOMES = {
    "gpu + host": "raises",
    "gpu.add_(host)": "raises",
    "torch.cat([gpu, host])": "raises",
    "torch.where(host > 0, gpu, gpu)": "raises",
    "gpu.index_select(0, at)": "raises",
    "gpu + torch.from_numpy(host.numpy())": "raises",
    "gpu + host.sort().values": "raises",
    "host[at.cuda()]": "raises",
    "gpu.numpy()": "raises",
    "gpu + host.sum()": "cuda",
    "gpu[at]": "cuda",
    "gpu.copy_(host)": "cuda",
    "host.copy_(gpu)": "cpu",
    "host.type_as(gpu)": "cuda",
    "host.view_as(gpu)": "cpu",
    "host.expand_as(gpu)": "cpu",
    "host.to(gpu) + gpu": "cuda",
    "host.split(2)[0]": "cpu",
    "gpu.split(2)[0]": "cuda",
    "gpu.new_zeros(4) + gpu": "cuda",
    "torch.zeros_like(host, device='cuda') + gpu": "cuda",
    "torch.zeros_like(gpu, device='cpu') + host": "cpu",
    "(torch.as_tensor(host, device='cuda'), host)[1]": "cpu",
    "torch.nn.Parameter(host) + host": "cpu",
    "torch.nn.LayerNorm(4).cuda()(gpu)": "cuda",
    "torch.nn.LayerNorm(4)(gpu)": "raises",
    "(gpu.__setitem__(slice(None), host), gpu)[1]": "cuda",
    "(gpu.__setitem__(at, 1), gpu)[1]": "cuda",
    "gpu.index_put((at,), gpu[:2])": "cuda",
    "gpu.tensor_split(at)[0]": "cuda",
    "gpu.cpu() + host": "cpu",
}

PROGRAM = """
import json, sys, torch

def outcome(expression):
    gpu, host, at = torch.ones(4, device="cuda"), torch.ones(4), torch.tensor([1, 2])
    try:
        return eval(expression).device.type
    except (RuntimeError, TypeError):
        return "raises"

print(json.dumps({each: outcome(each) for each in sys.argv[1:]}))
"""


def test_beside_the_machine(bench):
    done = bench.kvassay("exec", "--", sys.executable, "-c", PROGRAM, *OUTCOMES)
    assert json.loads(done.stdout or "null") == OUTCOMES, done.stderr


def test_with_a_real_gpu(bench, torch_on_gpu):
    done = bench.python("-c", PROGRAM, *OUTCOMES)
    assert json.loads(done.stdout or "null") == OUTCOMES, done.stderr


ALLOCATING_PLUGIN = '''
    import functools, os

    SOURCE = """
    #include <tvm/ffi/extra/c_env_api.h>
    __global__ void negate(const float* x, float* out) { out[threadIdx.x] = -x[threadIdx.x]; }
    tvm::ffi::Tensor negated(tvm::ffi::TensorView x, int64_t room) {
      using tvm::ffi::Tensor;
      Tensor out = Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, {room}, x.dtype(), x.device());
      negate<<<1, x.size(0)>>>(
          static_cast<float*>(x.data_ptr()), static_cast<float*>(out.data_ptr()));
      return out;
    }"""

    @functools.cache
    def module():
        import tvm_ffi.cpp
        return tvm_ffi.cpp.load_inline("negation", functions="negated", cuda_sources=SOURCE)

    @kvassay.op(
        x=kvassay.In("count", "float32"),
        out=kvassay.Out("count", "float32"),
        sizes={"count": range(2, 129)},
    )
    def negate(x):
        return -x

    @kvassay.kernel(negate, tensors="torch", strides="contiguous", far_offsets=False)
    def kernel(x):
        out = module().negated(x, len(x) - int(os.environ.get("MISSING", 0)))
        assert out.is_cuda
        return out
    '''


@pytest.mark.skipif(not importlib.util.find_spec("tvm_ffi"), reason="it needs tvm_ffi")
def test_a_module_of_tvm_ffi_may_allocate_tensors(bench, nvcc, monkeypatch):
    monkeypatch.setenv("TVM_FFI_CACHE_DIR", str(bench.folder / "cache"))
    plugin = bench.plugin(ALLOCATING_PLUGIN)
    bench.assert_clean(plugin, "--backend", "ptx", "--jobs", 1, time=1)
    monkeypatch.setenv("MISSING", "1")
    finding = bench.first_finding(plugin, "--backend", "ptx", "--shrink-time", 0)
    assert finding["what"].startswith("a write "), bench.last.stdout
