"""The steps from logits to a token: a softmax, filters by top-k, top-p or min-p, and a draw."""

from typing import Any

import numpy as np

from .. import Choice, In, Int, Out, op
from ._dtypes import LOGIT_FLOATS

_VOCAB = {"vocab": range(1, 262145)}
_DECODE = {"rows": 32, "vocab": 131072}
_ROWS: dict[str, Any] = {"sizes": _VOCAB, "workloads": {"decode": _DECODE}}
_LOGITS = In("rows vocab", "float32")
_TOP_K = In("rows", "int32", values=(1, 100))
_TOP_P = In("rows", "float32", values=(0.01, 1.0))
_SEED = Int(0, 1 << 20)

# Probabilities that are this near, as a share of their size, may be equal in float32.
_NEAR = 1e-4


def _softmax(logits: Any) -> Any:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _kth_largest(scores: Any, top_k: Any) -> Any:
    places = np.maximum(scores.shape[1] - top_k, 0)[:, None]
    return np.take_along_axis(np.sort(scores, axis=1), places, 1)


def _mass_error(probs: Any) -> float:
    """How far a float32 sum of a row's probabilities may be off."""
    return 1e-5 + int(probs.shape[1]) * 2.0**-24


def _clearly_above(probs: Any, level: Any) -> Any:
    return probs > level[:, None] * (1 + _NEAR) + np.finfo(np.float32).tiny


@op(
    logits=_LOGITS,
    temperature=In("rows", "float32", values=(0.1, 2.0), optional=True),
    probs=Out("rows vocab", "float32"),
    **_ROWS,
)
def softmax(logits: Any, temperature: Any) -> Any:
    """Gives the softmax of each row, after dividing the row by its temperature."""
    return _softmax(logits if temperature is None else logits / temperature[:, None])


@op(
    logits=In("rows vocab", LOGIT_FLOATS),
    top_k=_TOP_K,
    out=Out("rows vocab", like="logits"),
    **_ROWS,
)
def top_k_mask(logits: Any, top_k: Any) -> Any:
    """Sets the logits below each row's k-th largest to minus infinity. Ties are kept."""
    return np.where(logits >= _kth_largest(logits, top_k), logits, -np.inf)


@op(
    probs=In("rows vocab", LOGIT_FLOATS, values=(1e-4, 1.0)),
    top_k=_TOP_K,
    out=Out("rows vocab", like="probs"),
    **_ROWS,
)
def top_k_renorm(probs: Any, top_k: Any) -> Any:
    """Zeroes the values below each row's k-th largest, and divides the rest by their sum."""
    kept = np.where(probs >= _kth_largest(probs, top_k), probs, 0)
    return kept / kept.sum(axis=1, keepdims=True)


def _is_nucleus(logits: Any, top_p: Any, out: Any) -> None:
    """A running sum that is within its rounding error of p may end the nucleus or not."""
    probs, is_kept = _softmax(logits), out > 0
    error = _mass_error(probs)
    is_above = _clearly_above(probs, np.where(is_kept, probs, 1).min(axis=1))
    mass = (probs * is_kept).sum(axis=1)
    assert (mass >= top_p - error).all() and mass.all(), "the kept tokens have less mass than p"
    assert is_kept[is_above].all(), "a token is dropped although a less likely one is kept"
    assert ((probs * is_above).sum(axis=1) < top_p + error).all(), "more is kept than p needs"
    exact = probs * is_kept / mass[:, None]
    assert np.allclose(out, exact, _NEAR + error, 1e-30), "a probability is wrongly scaled"


@op(logits=_LOGITS, top_p=_TOP_P, out=Out("rows vocab", "float32", judge=_is_nucleus), **_ROWS)
def top_p_renorm(logits: Any, top_p: Any) -> Any:
    """Keeps the likeliest tokens of each row's softmax up to a mass of p, and scales them to 1."""
    probs = _softmax(logits)
    descending = -np.sort(-probs, axis=1)
    last = (descending.cumsum(axis=1)[:, :-1] < top_p[:, None]).sum(axis=1, keepdims=True)
    kept = np.where(probs >= np.take_along_axis(descending, last, 1), probs, 0)
    return kept / kept.sum(axis=1, keepdims=True)


def _scores_at(scores: Any, indices: Any) -> Any:
    assert ((indices >= 0) & (indices < scores.shape[1])).all(), "an index is out of range"
    return np.take_along_axis(scores, indices, 1)


def _are_the_largest(scores: Any, k: int, is_sorted: bool, values: Any) -> None:
    descending = values if is_sorted else -np.sort(-values, axis=1)
    assert (descending == -np.sort(-scores, axis=1)[:, :k]).all(), "they are not the k largest"


def _point_to_the_values(scores: Any, values: Any, indices: Any) -> None:
    assert (_scores_at(scores, indices) == values).all(), "an index has another score"
    assert np.diff(np.sort(indices), axis=1).all(), "an index comes twice"


@op(
    scores=In("rows vocab", LOGIT_FLOATS),
    k=Int(1, 4096),
    is_sorted=Choice(False, True),
    values=Out("rows k", like="scores", judge=_are_the_largest),
    indices=Out("rows k", "int64", judge=_point_to_the_values),
    sizes=_VOCAB,
    constraints=["k <= vocab"],
    workloads={"decode": _DECODE | {"k": 64}},
)
def top_k_select(scores: Any, k: int) -> tuple[Any, Any]:
    """Gives each row's k largest scores and their indices, from the largest down if `is_sorted`."""
    indices = np.argsort(-scores, axis=1)[:, :k]
    return np.take_along_axis(scores, indices, 1), indices


def _drawn(logits: Any, tokens: Any) -> tuple[Any, Any]:
    """Each row's probabilities, and that of its token."""
    probs = _softmax(logits)
    own = _scores_at(probs, tokens[:, None])[:, 0]
    assert (own > 1e-46).all(), "a token has a probability of 0"
    return probs, own


def _pass_top_k_and_top_p(logits: Any, top_k: Any, top_p: Any, tokens: Any) -> None:
    probs, own = _drawn(logits, tokens)
    is_above = _clearly_above(probs, own)
    if top_k is not None:
        assert (is_above.sum(axis=1) < top_k).all(), "a token is not among the k likeliest"
    if top_p is not None:
        mass = (probs * is_above).sum(axis=1)
        assert (mass < top_p + _mass_error(probs)).all(), "a token is outside the nucleus"


@op(
    logits=_LOGITS,
    top_k=In("rows", "int32", values=(1, 100), optional=True),
    top_p=In("rows", "float32", values=(0.01, 1.0), optional=True),
    seed=_SEED,
    tokens=Out("rows", "int32", judge=_pass_top_k_and_top_p),
    **_ROWS,
)
def sample_top_k_top_p(logits: Any) -> Any:
    """Draws a token that passes both filters. Any such token is right, whatever the seed is."""
    return logits.argmax(axis=1)


def _pass_min_p(logits: Any, min_p: Any, tokens: Any) -> None:
    probs, own = _drawn(logits, tokens)
    assert (own * (1 + _NEAR) >= min_p * probs.max(axis=1)).all(), "a token is too unlikely"


@op(
    logits=_LOGITS,
    min_p=In("rows", "float32", values=(0.0, 1.0)),
    seed=_SEED,
    tokens=Out("rows", "int32", judge=_pass_min_p),
    **_ROWS,
)
def sample_min_p(logits: Any) -> Any:
    """Draws any token that is at least `min_p` times as likely as the likeliest."""
    return logits.argmax(axis=1)
