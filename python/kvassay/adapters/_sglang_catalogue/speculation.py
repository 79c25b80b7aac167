"""SGLang's kernels that verify draft tokens."""

import importlib.util
from typing import Any

import torch

from ... import Unsupported, kernel
from ...catalogue import speculation
from .._sglang_import import ops
from .common import CUDA, POSITIVE, TRITON

# The adapters make most of the tensors that these kernels get, so strides would test little.
_CUDA: dict[str, Any] = CUDA | {"strides": "contiguous"}
_SOME = {"batch": POSITIVE}
_ONLY_DRAFTS = 1  # The kind of mask that has no columns for a request's earlier tokens.


def _flat_indices(nodes: Any) -> Any:
    return torch.arange(nodes.numel(), device=nodes.device).view(nodes.shape)


def _tree(forks: Any) -> list[Any]:
    """Each node's flat index, its first child and its next sibling."""
    links = speculation.links_of(forks.cpu().numpy())
    return [_flat_indices(forks), *(torch.tensor(each, device=forks.device) for each in links)]


def _probabilities(weights: Any) -> Any:
    exact = speculation.distribution_of(weights.cpu().double().numpy())
    return torch.tensor(exact, dtype=torch.float32, device=weights.device)


def _unset(like: Any, *shape: int) -> Any:
    return torch.full(shape, -1, dtype=torch.int32, device=like.device)


@kernel(speculation.link_draft_tree, **_CUDA, limits=_SOME)
def link_draft_tree(forks: Any, lengths: Any, positions: Any, children: Any, siblings: Any) -> None:
    mask = torch.tensor(speculation.ancestry_of(forks.cpu().numpy()), device=forks.device)
    links = (torch.empty_like(forks), children, siblings)
    ops("speculative.tree").reconstruct_indices_from_tree_mask(
        mask.view(-1), lengths, positions.view(-1), *links, *forks.shape
    )


@kernel(speculation.mask_draft_tree, **_CUDA, limits=_SOME | {"nodes": range(2, 65)})
def mask_draft_tree(forks: Any, mask: Any) -> None:
    # It numbers the candidates in groups of `nodes`, with one group for each parent.
    batch, nodes = forks.shape
    parents = torch.tensor(speculation.parents_of(forks.cpu().numpy()), device=forks.device)
    numbers = parents * nodes + torch.arange(nodes, device=forks.device)
    group_parents = torch.nn.functional.pad(numbers, (0, 1))
    ops("speculative.tree").build_tree_kernel_efficient(
        group_parents,
        numbers[:, 1:].clone(memory_format=torch.contiguous_format),
        forks.new_zeros(batch),
        mask.view(-1),
        forks.new_empty(batch * nodes),
        *forks.new_full((3, batch, nodes), -1),
        topk=nodes,
        depth=2,
        draft_token_num=nodes,
        tree_mask_mode=_ONLY_DRAFTS,
    )


@kernel(speculation.verify_tree_greedy, **_CUDA, limits=_SOME)
def verify_tree_greedy(
    forks: Any, drafts: Any, targets: Any, next_tokens: Any, path: Any, accepted: Any
) -> None:
    verify = ops("speculative.tree").verify_tree_greedy
    verify(next_tokens.view(-1), path, accepted, drafts, *_tree(forks), targets)


@kernel(
    speculation.verify_tree_greedy.renamed("verify_tree_greedy_triton"),
    **TRITON,
    recompiles={"batch": [1, 5], "nodes": [4, 13], "depth": [2, 5]},
)
def verify_tree_greedy_triton(
    forks: Any, drafts: Any, targets: Any, next_tokens: Any, path: Any, accepted: Any
) -> None:
    launch = ops("speculative.spec_tree").verify_tree_greedy_kernel_triton[(len(forks),)]
    launch(next_tokens, path, accepted, drafts, *_tree(forks), targets, *path.shape, forks.shape[1])


def _last(predictions: Any, path: Any, accepted: Any) -> tuple[Any, Any]:
    """The flat index of the node at which each path ends, and the token that was drawn there."""
    nodes = path.gather(1, accepted[:, None].long())[:, 0]
    return nodes, predictions[nodes.long()]


@kernel(
    speculation.verify_chain_by_sampling,
    **TRITON,
    # Since 1.0, a small batch with over 4096 tokens in its vocabulary takes two other kernels.
    recompiles={"steps": [1, 3], "vocab": [7, 5000]},
)
def verify_chain_by_sampling(
    drafts: Any, target_weights: Any, draft_weights: Any, coins: Any, last_coins: Any, accepted: Any
) -> Any:
    predictions, path = _unset(drafts, drafts.numel()), _unset(drafts, *drafts.shape)
    ops("speculative.reject_sampling").chain_speculative_sampling_triton(
        *(predictions, path, accepted),
        *(drafts, _flat_indices(drafts), None, None),
        *(coins, speculation.below_one(last_coins)),
        *(_probabilities(target_weights), _probabilities(draft_weights)),
        threshold_single=1.0,
        threshold_acc=1.0,
        deterministic=True,
    )
    return _last(predictions, path, accepted)[1]


@kernel(speculation.verify_tree_by_sampling, **_CUDA, limits=_SOME | {"vocab": range(4, 262145, 4)})
def verify_tree_by_sampling(
    forks: Any, drafts: Any, target_weights: Any, coins: Any, last_coins: Any, depth: int
) -> Any:
    if importlib.util.find_spec("flashinfer") is None:
        raise Unsupported("it is compiled with FlashInfer's headers: pip install flashinfer-python")
    batch, nodes = forks.shape
    predictions, path = _unset(forks, forks.numel()), _unset(forks, batch, depth)
    accepted, targets = _unset(forks, batch), _probabilities(target_weights)
    ops("speculative.sampling").tree_speculative_sampling_target_only(
        *(predictions, path, accepted),
        *(drafts, *_tree(forks)),
        *(coins, speculation.below_one(last_coins), targets, torch.zeros_like(targets)),
    )
    last_nodes, last_tokens = _last(predictions, path, accepted)
    return last_nodes % nodes, last_tokens
