from ..._calls import launch
from ..._frameworks import Tensor


def launch_plan_offsets_kernel(
    *,
    req_pool_indices: Tensor,
    prefix_lens: Tensor,
    extend_seq_lens: Tensor,
    req_to_token: Tensor,
    full_to_swa_index_mapping: Tensor | None,
    out_verify_offsets_scratch: Tensor,
    out_write_offsets: Tensor,
    out_write_seed_slot_indices: Tensor,
    out_verify_num_valid: Tensor,
    out_verify_enable: Tensor,
    out_write_num_valid_reqs: Tensor,
    swa_window_size: int,
    verify_capacity: int,
) -> None:
    """The first stage of a plan: running sums, seeds and totals."""
    launch("plan_offsets", {**locals(), "limits": "sglang"})
