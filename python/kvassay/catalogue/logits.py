"""What a sampler does to the logits before it draws a token, and what it reports about them.

A server keeps each request's sampling parameters in one row of a pool, which `rows` names. Where
the logits have an axis `steps`, a request has a row of them for each token that it verifies, and
`drafts[b, s]` is the draft token that leads to step s. Step 0 has none, and ignores that entry.
"""

from typing import Any

import numpy as np

from .. import In, Index, InOut, Lengths, Out, op
from ._dtypes import LOGIT_FLOATS

_LOGITS = InOut("tokens vocab", LOGIT_FLOATS)
_ROWS = Index("tokens", "int64", into="pool")
_STEP = {"step": {"tokens": 64, "vocab": 128256}}
_STEP_WITH_POOL = {"step": {"tokens": 64, "vocab": 128256, "pool": 64}}
_WITH_DRAFTS = {
    "logits": InOut("batch steps vocab", "float32"),
    "rows": Index("batch", "int64", into="pool", unique=True),
    "drafts": Index("batch steps", "int32", into="vocab"),
}


def _bits(words: Any, count: int) -> Any:
    """Token t is bit t % 32 of word t // 32."""
    tokens = np.arange(count)
    return (words[..., tokens // 32] >> tokens % 32 & 1).astype(bool)


def _log_softmax(logits: Any) -> Any:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


@op(
    logits=_LOGITS,
    rows=_ROWS,
    temperatures=In("pool", "float32", values=(0, 2)),
    workloads=_STEP_WITH_POOL,
)
def apply_temperature(logits: Any, rows: Any, temperatures: Any) -> None:
    """Divides logits by their request's temperature, unless that is 0, which means greedy."""
    logits /= np.where(temperatures == 0, 1, temperatures)[rows, None]


@op(
    logits=_LOGITS,
    rows=_ROWS,
    min_p=In("pool", "float32", values=(0, 1)),
    workloads=_STEP_WITH_POOL,
)
def apply_min_p(logits: Any, rows: Any, min_p: Any) -> None:
    """Rules out each token that is less than min_p times as likely as the likeliest."""
    logits[logits < logits.max(axis=1, keepdims=True) + np.log(min_p)[rows, None]] = -np.inf


@op(
    logits=_LOGITS,
    rows=Index("masks", "int32", into="tokens", unique=True),
    bitmask=In("masks (vocab+31)//32", "int32"),
    workloads={"step": {"tokens": 64, "masks": 64, "vocab": 128256}},
)
def apply_token_bitmask(logits: Any, rows: Any, bitmask: Any, vocab: int) -> None:
    """Rules out each token whose bit a grammar has cleared, in the rows that have a mask."""
    logits[rows] = np.where(_bits(bitmask, vocab), logits[rows], -np.inf)


@op(
    **_WITH_DRAFTS,
    repetition=In("pool", "float32", values=(0.5, 2)),
    frequency=In("pool", "float32", values=(-2, 2)),
    presence=In("pool", "float32", values=(-2, 2)),
    in_prompt=In("pool (vocab+31)//32", "int32"),
    counts=Lengths("pool vocab", "int32", most=3),
    sizes={"steps": range(1, 9)},
    workloads={"step": {"batch": 64, "steps": 1, "vocab": 128256, "pool": 64}},
)
def apply_penalties(
    logits: Any,
    rows: Any,
    drafts: Any,
    repetition: Any,
    frequency: Any,
    presence: Any,
    in_prompt: Any,
    counts: Any,
    vocab: int,
) -> None:
    """Applies the repetition, frequency and presence penalties, counting earlier drafts too."""
    is_drafted = drafts[:, :, None] == np.arange(vocab)
    is_drafted[:, 0] = False
    times = counts[rows, None] + is_drafted.cumsum(axis=1)
    is_repeated = (times > 0) | _bits(in_prompt[rows, None], vocab)
    factor = np.where(is_repeated, repetition[rows, None, None], 1)
    logits[...] = np.where(logits > 0, logits / factor, logits * factor)
    logits -= frequency[rows, None, None] * times + presence[rows, None, None] * (times > 0)


@op(
    rows=Index("batch", "int64", into="pool", unique=True),
    history=Index("pool width", "int32", into="vocab"),
    prompt_lengths=Lengths("pool", "int32", most="width - width // 2"),
    output_lengths=Lengths("pool", "int32", most="width // 2"),
    in_prompt=InOut("pool (vocab+31)//32", "int32"),
    counts=InOut("pool vocab", "int32"),
)
def count_tokens(
    rows: Any,
    history: Any,
    prompt_lengths: Any,
    output_lengths: Any,
    in_prompt: Any,
    counts: Any,
    vocab: int,
) -> None:
    """Marks the tokens of each new request's prompt, and counts those of its output so far."""
    for row in rows:
        prompt, rest = np.split(history[row], [prompt_lengths[row]])
        in_prompt[row] = 0
        np.bitwise_or.at(in_prompt[row], prompt // 32, np.int32(1) << prompt % 32)
        counts[row] = np.bincount(rest[: output_lengths[row]], minlength=vocab)


@op(
    logits=InOut("tokens vocab", "float32"),
    rows=_ROWS,
    allowed=Index("pool listed", "int32", into="vocab", unique="row"),
    allowed_counts=Lengths("pool", "int32", most="listed"),
    biased=Index("pool listed", "int32", into="vocab", unique="row"),
    biases=In("pool listed", "float32", values=(-100, 100)),
    bias_counts=Lengths("pool", "int32", most="listed"),
    stops=Index("pool most_stops", "int32", into="vocab", unique="row"),
    stop_counts=Lengths("pool", "int32", most="most_stops"),
    positions=Lengths("tokens", "int64", most=8),
    least_lengths=Lengths("pool", "int32", most=8),
    sizes={"listed": range(1, 1025), "most_stops": range(1, 129)},
)
def apply_logit_bias(
    logits: Any,
    rows: Any,
    allowed: Any,
    allowed_counts: Any,
    biased: Any,
    biases: Any,
    bias_counts: Any,
    stops: Any,
    stop_counts: Any,
    positions: Any,
    least_lengths: Any,
    vocab: int,
) -> None:
    """Keeps only the allowed tokens, if any are listed, adds biases, and forbids an early stop."""
    for own, row, position in zip(logits, rows, positions, strict=True):
        if allowed_counts[row] > 0:
            own[~np.isin(np.arange(vocab), allowed[row, : allowed_counts[row]])] = -np.inf
        own[biased[row, : bias_counts[row]]] += biases[row, : bias_counts[row]]
        if position + 1 < least_lengths[row]:
            own[stops[row, : stop_counts[row]]] = -np.inf


@op(
    **_WITH_DRAFTS,
    outputs=Index("pool width", "int32", into="vocab"),
    output_lengths=Lengths("pool", "int32", most="width"),
    phrases=Index("pool most_phrases longest", "int32", into="vocab"),
    phrase_lengths=Lengths("pool most_phrases", "int32", least=1, most="longest"),
    phrase_counts=Lengths("pool", "int32", most="most_phrases"),
    sizes={"steps": range(1, 9), "most_phrases": range(1, 129), "longest": range(1, 9)},
)
def ban_phrases(
    logits: Any,
    rows: Any,
    drafts: Any,
    outputs: Any,
    output_lengths: Any,
    phrases: Any,
    phrase_lengths: Any,
    phrase_counts: Any,
    steps: int,
) -> None:
    """Rules out each token that would complete one of its request's banned phrases."""
    for request, row in enumerate(rows):
        for step in range(steps):
            said = [*outputs[row, : output_lengths[row]][-8:], *drafts[request, 1 : step + 1]]
            for index in range(phrase_counts[row]):
                *start, last = phrases[row, index, : phrase_lengths[row, index]]
                if not start or said[-len(start) :] == start:
                    logits[request, step, last] = -np.inf


@op(
    logits=In("tokens vocab", LOGIT_FLOATS), out=Out("tokens vocab", like="logits"), workloads=_STEP
)
def log_softmax(logits: Any) -> Any:
    """The logarithm of each token's probability."""
    return _log_softmax(logits)


@op(
    logits=In("tokens vocab", LOGIT_FLOATS),
    token_ids=Index("tokens asked", "int64", into="vocab"),
    out=Out("tokens asked", "float32"),
    workloads={"step": {"tokens": 64, "vocab": 128256, "asked": 6}},
)
def token_logprobs(logits: Any, token_ids: Any) -> Any:
    """The logarithms of some tokens' probabilities."""
    return np.take_along_axis(_log_softmax(logits), token_ids, axis=1)


@op(
    logits=In("tokens vocab", LOGIT_FLOATS),
    token_ids=Index("tokens", "int64", into="vocab"),
    out=Out("tokens", "int64"),
    workloads=_STEP,
)
def token_ranks(logits: Any, token_ids: Any) -> Any:
    """How many tokens are at least as likely as the sampled one."""
    return (logits >= np.take_along_axis(logits, token_ids[:, None], axis=1)).sum(axis=1)


@op(logits=In("tokens vocab", LOGIT_FLOATS), out=Out("tokens", "int64"), workloads=_STEP)
def greedy_tokens(logits: Any) -> Any:
    """The likeliest token, and the first of them at a tie."""
    return logits.argmax(axis=1)


@op(
    logits=In("batch steps vocab", "float32"),
    drafts=Index("batch steps", "int32", into="vocab"),
    tokens=Out("batch steps", "int64"),
    sizes={"steps": range(2, 9)},
    workloads={"step": {"batch": 16, "steps": 4, "vocab": 128256}},
)
def verify_drafts_greedily(logits: Any, drafts: Any) -> Any:
    """The likeliest tokens, up to the first that the drafts did not foresee, and then -1."""
    tokens = logits.argmax(axis=2)
    tokens[:, 1:][(tokens[:, :-1] != drafts[:, 1:]).cumsum(axis=1) > 0] = -1
    return tokens
