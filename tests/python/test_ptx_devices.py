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
