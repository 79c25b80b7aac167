"""The bookkeeping on the GPU round a step: its tokens, positions and slots, and what it sampled.

A server keeps each request's state in one row of a pool, which `rows` names. `starts` tells where
each request's tokens lie in the step, and `computed` how many of its tokens came before the step.
"""

from typing import Any

import numpy as np

from .. import Choice, In, Index, InOut, Int, Lengths, Offsets, Out, op

_ROWS = Index("batch", "int64", into="pool", unique=True)
_ROWS_OR_PADDING = Index("batch", "int64", into="pool", unique=True, skip=-1)
_STARTS = Offsets("batch", "int32", total="tokens")
_LONGEST = 1 << 20
_TOKENS = {"tokens": range(16385)}
_STEP = {"step": {"batch": 256, "pool": 1024, "tokens": 8192}}


def _requests_and_places(starts: Any) -> tuple[Any, Any]:
    """For each token of the step, its request and its place among that request's tokens."""
    requests = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return requests, np.arange(len(requests)) - starts[requests]


@op(
    rows=_ROWS,
    starts=_STARTS,
    history=In("pool width", "int32"),
    prompt_lengths=Lengths("pool", "int32", most="width"),
    computed=Lengths("pool", "int32", most="width - tokens"),
    token_ids=InOut("tokens", "int32"),
    upcoming=InOut("lookahead pool", "int32"),
    sizes={"lookahead": range(1, 9)},
    constraints=["tokens <= width"],
)
def gather_prompt_tokens(
    rows: Any,
    starts: Any,
    history: Any,
    prompt_lengths: Any,
    computed: Any,
    token_ids: Any,
    upcoming: Any,
) -> None:
    """Copies each unfinished prompt's next chunk into the step, and notes the tokens after it."""
    for row, start, end in zip(rows, starts[:-1], starts[1:], strict=True):
        if computed[row] < prompt_lengths[row]:
            after = computed[row] + end - start
            token_ids[start:end] = history[row, computed[row] : after]
            rest = history[row, after : prompt_lengths[row]][: len(upcoming)]
            upcoming[:, row] = np.pad(rest, (0, len(upcoming) - len(rest)))


@op(
    rows=_ROWS,
    starts=_STARTS,
    computed=Lengths("pool", "int32", most=_LONGEST),
    positions=Out("tokens", "int64"),
    lengths=Out("pool", "int32"),
    sizes=_TOKENS,
    workloads=_STEP,
)
def step_positions(rows: Any, starts: Any, computed: Any) -> Any:
    """Each token's position, and each request's length after the step, padded with zeros."""
    requests, places = _requests_and_places(starts)
    lengths = computed[rows] + np.diff(starts)
    return computed[rows][requests] + places, np.pad(lengths, (0, len(computed) - len(rows)))


@op(
    rows=_ROWS,
    last_tokens=Lengths("pool", "int64", most=_LONGEST),
    drafts=Lengths("pool most_drafts", "int64", most=_LONGEST),
    draft_counts=Lengths("batch", "int32", most="most_drafts"),
    lengths=Lengths("batch", "int32", least="span", most="span + 8"),
    prompt_lengths=Lengths("pool", "int32", most="span + 8"),
    token_ids=InOut("batch span", "int32"),
    logit_rows=Out("batch most_drafts+1", "int64"),
    sizes={"most_drafts": range(1, 9)},
    constraints=["most_drafts < span"],
)
def insert_sampled_tokens(
    rows: Any,
    last_tokens: Any,
    drafts: Any,
    draft_counts: Any,
    lengths: Any,
    prompt_lengths: Any,
    token_ids: Any,
    span: int,
    most_drafts: int,
) -> Any:
    """Ends each decoding request's span with its last token and its drafts, and lists those."""
    logit_rows = np.full((len(rows), most_drafts + 1), -1)
    for request, (row, count) in enumerate(zip(rows, draft_counts, strict=True)):
        logit_rows[request, : count + 1] = (request + 1) * span + np.arange(-count - 1, 0)
        past_prompt = lengths[request] - prompt_lengths[row]
        if past_prompt > 0:
            token_ids[request, span - count :] = drafts[row, :count]
        if past_prompt > count:
            token_ids[request, span - count - 1] = last_tokens[row]
    return logit_rows


@op(
    rows=In("batch", "int64", values=(0, _LONGEST)),
    starts=_STARTS,
    token_rows=Out("tokens", "int64"),
    places=Out("tokens", "int32"),
    sizes=_TOKENS,
)
def expand_rows(rows: Any, starts: Any) -> Any:
    """For each token, its request's row and its place among that request's tokens."""
    requests, places = _requests_and_places(starts)
    return rows[requests], places


@op(
    rows=_ROWS,
    starts=_STARTS,
    lengths=Lengths("batch", "int32", most=16),
    prompt_lengths=Lengths("pool", "int32", most=16),
    sampled_counts=InOut("batch", "int32", values=(0, 8)),
    rejected_counts=Out("batch", "int32"),
    sizes=_TOKENS,
)
def count_rejected(
    rows: Any, starts: Any, lengths: Any, prompt_lengths: Any, sampled_counts: Any
) -> Any:
    """How many of its verified tokens each request drops. An unfinished prompt samples none."""
    is_sampling = lengths >= prompt_lengths[rows]
    sampled_counts *= is_sampling
    return (np.diff(starts) - sampled_counts) * is_sampling


@op(
    rows=_ROWS_OR_PADDING,
    starts=_STARTS,
    sampled=Index("batch most", "int64", into="vocab"),
    sampled_counts=Lengths("batch", "int32", most="most"),
    rejected_counts=Lengths("batch", "int32", most="most"),
    history=InOut("pool width", "int32"),
    lengths=InOut("pool", "int32", values=(0, 8)),
    computed=InOut("pool", "int32", values=(8, _LONGEST)),
    last_tokens=InOut("pool", "int64"),
    counts=InOut("pool vocab", "int32", values=(0, 8)),
    sizes={"most": range(1, 9), "width": range(16, 4097), **_TOKENS},
)
def record_sampled_tokens(
    rows: Any,
    starts: Any,
    sampled: Any,
    sampled_counts: Any,
    rejected_counts: Any,
    history: Any,
    lengths: Any,
    computed: Any,
    last_tokens: Any,
    counts: Any,
) -> None:
    """Appends the sampled tokens to each request's history, and updates its counters."""
    for request in np.flatnonzero(rows >= 0):
        row = rows[request]
        computed[row] += starts[request + 1] - starts[request] - rejected_counts[request]
        for token in sampled[request, : sampled_counts[request]]:
            history[row, lengths[row]] = last_tokens[row] = token
            lengths[row] += 1
            counts[row, token] += 1


@op(
    rows=_ROWS, starts=_STARTS, computed=InOut("pool", "int32", values=(0, _LONGEST)), sizes=_TOKENS
)
def advance_requests(rows: Any, starts: Any, computed: Any) -> None:
    """Adds the step's tokens to each request's count of computed ones."""
    computed[rows] += np.diff(starts)


@op(
    rows=_ROWS,
    starts=_STARTS,
    columns=Lengths("batch", "int32", most="width - tokens"),
    values=In("tokens", "int32"),
    table=InOut("pool width", "int32"),
    constraints=["tokens <= width"],
)
def write_row_pieces(rows: Any, starts: Any, columns: Any, values: Any, table: Any) -> None:
    """Writes a run of values, such as a request's new pages, into each of some rows of a table."""
    requests, places = _requests_and_places(starts)
    table[rows[requests], columns[requests] + places] = values


@op(
    rows=_ROWS,
    tables=In("pool width", "int32"),
    page_counts=Lengths("pool", "int32", most="width"),
    computed=Lengths("pool", "int32", most="width * page"),
    window=Int(0, 64),
    page=Int(1, 64),
    gathered=InOut("padded width", "int32"),
    constraints=["batch <= padded"],
)
def gather_page_tables(
    rows: Any, tables: Any, page_counts: Any, computed: Any, window: int, page: int, gathered: Any
) -> None:
    """Copies the batch's page tables, with page 0 for padding and for pages before a window."""
    gathered[len(rows) :] = 0
    for own, row in zip(gathered, rows, strict=False):
        pages = tables[row, : page_counts[row]].copy()
        if window > 0:
            pages[: max(computed[row] - window, 0) // page] = 0
        own[: len(pages)] = pages


@op(
    rows=_ROWS_OR_PADDING,
    starts=_STARTS,
    positions=Lengths("tokens", "int64", most="width * page * ranks - 1"),
    tables=In("pool width", "int32", values=(0, _LONGEST)),
    page=Int(1, 256),
    ranks=Int(1, 8),
    rank=Int(0, 7),
    run=Choice(1, 4),
    slots=Out("tokens+padding", "int64"),
    sizes={"padding": range(2049)},
    constraints=["rank < ranks", "page % run == 0"],
    workloads={"step": {**_STEP["step"], "width": 512, "page": 16, "ranks": 1, "rank": 0}},
)
def slot_mapping(
    rows: Any,
    starts: Any,
    positions: Any,
    tables: Any,
    page: int,
    ranks: int,
    rank: int,
    run: int,
    padding: int,
) -> Any:
    """Each token's slot in the cache, or -1. Ranks take turns to hold runs of a context."""
    token_rows = rows[_requests_and_places(starts)[0]]
    turn, owner = np.divmod(positions // run, ranks)
    column, offset = np.divmod(turn * run + positions % run, page)
    slots = tables[token_rows, column].astype(np.int64) * page + offset
    slots[(token_rows < 0) | (owner != rank)] = -1
    return np.pad(slots, (0, padding), constant_values=-1)
