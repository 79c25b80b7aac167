"""Host code that asks PyTorch about the GPU gets answers that the PTX machine can keep."""

import importlib.util
import json
import sys

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="it needs PyTorch")

PROGRAM = """
import json, torch

gpu = torch.cuda.get_device_properties(0)
with torch.accelerator.device_index(0), torch.cuda.use_mem_pool(torch.cuda.MemPool(), device=0):
    place = torch.ones(1, device=torch.accelerator.current_accelerator()).device.type
torch.accelerator.synchronize()

def drawn(seed):
    seed(7)
    return torch.rand(1, device="cuda").item()

print(json.dumps({
    "place": place,
    "repeats": drawn(torch.manual_seed) == drawn(torch.cuda.manual_seed),
    "is_ready": torch.cuda.is_initialized() and torch.accelerator.is_available(),
    "index": torch.accelerator.current_device_index(),
    "stream": torch._C._cuda_getCurrentRawStream(0),
    "threads": gpu.max_threads_per_block,
    "registers": gpu.regs_per_multiprocessor,
    "reserved": gpu.shared_memory_per_multiprocessor - gpu.shared_memory_per_block_optin,
}))
"""
ANSWERS = {
    "place": "cuda",
    "repeats": True,
    "is_ready": True,
    "index": 0,
    "stream": 0,
    "threads": 1024,
    "registers": 65536,
    "reserved": 1024,
}


def test_beside_the_machine(bench):
    done = bench.kvassay("exec", "--", sys.executable, "-c", PROGRAM)
    assert json.loads(done.stdout or "null") == ANSWERS, done.stderr


def test_with_a_real_gpu(bench, torch_on_gpu):
    done = bench.python("-c", PROGRAM)
    assert json.loads(done.stdout or "null") == ANSWERS, done.stderr
