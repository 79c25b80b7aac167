"""Our kernels have no derivatives, and say so. Skipped without PyTorch."""

import pytest

import kvassay
from kvassay.attention import attention_merge, fused_infer_attention_varlen


@pytest.fixture(params=["cpu", "cuda"])
def torch(request):
    """PyTorch, whose new tensors lie on the CPU, or on a GPU."""
    on_gpu = request.param == "cuda"
    module = request.getfixturevalue("torch_on_gpu") if on_gpu else pytest.importorskip("torch")
    with module.device(request.param):
        yield module


def attention_call(torch):
    call = {name: torch.ones(2, 1, 16, dtype=torch.float16) for name in "qkv"}
    return call | {"cu_seqlens_q": torch.tensor([0, 2]), "cu_seqlens_k": torch.tensor([0, 2])}


def merge_call(torch):
    outs = {name: torch.ones(2, 1, 16, dtype=torch.float16) for name in ("out_a", "out_b")}
    return outs | {name: torch.zeros(1, 2) for name in ("lse_a", "lse_b")}


@pytest.mark.parametrize("name", ["q", "k", "v"])
def test_attention_refuses_to_drop_gradients(torch, name):
    call = attention_call(torch)
    call[name].requires_grad_()
    with pytest.raises(RuntimeError, match=f"no backward pass, but {name} requires gradients"):
        fused_infer_attention_varlen(**call)
    for without_gradients in (torch.no_grad, torch.inference_mode):
        with without_gradients():
            assert (fused_infer_attention_varlen(**call) == 1).all()


@pytest.mark.parametrize("name", ["out_a", "lse_a", "out_b", "lse_b"])
def test_the_merge_refuses_to_drop_gradients(torch, name):
    call = merge_call(torch)
    call[name].requires_grad_()
    with pytest.raises(RuntimeError, match=f"{name} requires gradients"):
        attention_merge(**call)
    out, _ = attention_merge(**call | {name: call[name].detach()})
    assert (out == 1).all()


def test_a_learned_scale_is_refused(torch):
    scale = torch.tensor(0.5, requires_grad=True)
    with pytest.raises(RuntimeError, match="softmax_scale requires gradients"):
        fused_infer_attention_varlen(**attention_call(torch), softmax_scale=scale)


def test_run_refuses_before_it_writes(torch):
    call = attention_call(torch)
    call["v"].requires_grad_()
    out = torch.zeros_like(call["q"])
    with pytest.raises(RuntimeError, match="v requires gradients"):
        kvassay.run("attention_varlen", **call, out=out)
    assert not out.any()


# PyTorch's own set-up of forward mode uses a function that it has deprecated.
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forward_mode_tangent_is_refused(torch):
    call = attention_call(torch)
    with torch.autograd.forward_ad.dual_level():
        call["q"] = torch.autograd.forward_ad.make_dual(call["q"], call["k"])
        with pytest.raises(RuntimeError, match="q has a tangent"):
            fused_infer_attention_varlen(**call)
