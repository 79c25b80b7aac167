"""The catalogue's references for indices and drafts, on calls that are small enough to follow."""

import numpy as np
import pytest

from kvassay.catalogue import experts, kv_indices, speculation

# Nodes 1 and 2 are the root's children, and node 3 is the child of node 2.
FORKS = np.array([[0, 0, 0, 2]])


def test_a_request_fills_its_open_page_before_it_takes_a_free_one():
    slots = kv_indices.allocate_for_prefill(
        cached=np.array([3, 0, 4]),
        offsets=np.array([0, 3, 3, 8]),
        last_pages=np.array([7, 1, 2]),
        free_pages=np.array([10, 20, 30, 40]),
        page=4,
    )
    assert slots.tolist() == [31, 40, 41, 80, 81, 82, 83, 120]


def test_two_rows_can_swap_their_slots():
    caches = np.array([[[0.0], [1.0], [2.0]]])
    kv_indices.move_kv_rows(np.array([0, 1]), np.array([1, 0]), caches)
    assert caches.ravel().tolist() == [1, 0, 2]


def test_tokens_without_an_expert_come_first():
    ids = np.array([[2, -1], [2, 2]])
    choices, owners, total = experts.align_to_expert_blocks(ids, 3, 2, capacity=6, blocks=3)
    assert (choices.tolist(), owners.tolist(), total) == ([1, 4, 0, 2, 3, 4], [-1, 2, 2], [6])


def test_only_the_order_within_an_expert_is_free():
    judge = experts.align_to_expert_blocks._judges["sorted_choices"]
    ids = np.array([[2, -1], [2, 2]])
    judge(ids, 3, 2, np.array([1, 4, 3, 0, 2, 4]))
    for wrong in ([0, 4, 1, 2, 3, 4], [1, 4, 0, 2, 4, 3], [1, 4, 0, 2, 2, 4]):
        with pytest.raises(AssertionError):
            judge(ids, 3, 2, np.array(wrong))


def test_a_tree_s_links():
    links = speculation.link_draft_tree(FORKS, np.array([10]))
    assert np.concatenate(links).tolist() == [[10, 11, 11, 12], [1, -1, 3, -1], [-1, 2, -1, -1]]


def test_a_greedy_walk_follows_the_target():
    drafts, targets = np.array([[0, 5, 6, 7]]), np.array([[6, 0, 7, 9]])
    next_tokens, path = np.full((2, 1, 4), -1)
    assert speculation.verify_tree_greedy(FORKS, drafts, targets, next_tokens, path, depth=4) == 2
    assert (next_tokens.tolist(), path.tolist()) == ([[6, -1, 7, 9]], [[0, 2, 3, -1]])


def test_a_rejected_draft_is_not_drawn_again():
    accepted, tokens = speculation.verify_chain_by_sampling(
        drafts=np.array([[0, 0]]),
        target_weights=np.array([[[0.25, 0.75], [0.5, 0.5]]]),
        draft_weights=np.array([[[0.75, 0.25]]]),
        coins=np.array([[0.5, 0.0]]),
        last_coins=np.array([0.0]),
        steps=1,
    )
    assert (accepted.tolist(), tokens.tolist()) == ([0], [1])
