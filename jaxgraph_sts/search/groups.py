"""From each row's candidates to groups, in which every row is confirmed against the first: its leader."""

from collections.abc import Callable
from functools import partial

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxgraph_sts.progress import progress_bar

NONE = -1
# The cosines from which and up to which a band runs, and how many groups are asked in it.
_BANDS = ((0.9, np.inf, 2), (0.8, 0.9, 2), (0.7, 0.8, 2), (-np.inf, 0.7, 1))
_BLOCK = 2048
Scores = Callable[[Int[np.ndarray, "pairs 2"]], Float[np.ndarray, " pairs"]]


def leaders_of(
    candidates: Int[np.ndarray, "rows candidates"],
    cosines: Float[np.ndarray, "rows candidates"],
    scores: Scores,
    threshold: float,
) -> Int[np.ndarray, " rows"]:
    """Each row's leader. The closest links go first, so that a loose match does not take a row from its close one."""
    leaders = np.arange(len(candidates), dtype=np.int32)
    for number, (low, high, asked) in enumerate(_BANDS, 1):
        rows, places = np.nonzero((candidates != NONE) & (cosines >= low) & (cosines < high))
        links = np.stack([leaders[rows], leaders[candidates[rows, places]]], axis=1)
        options = _closest_earlier(links[np.argsort(-cosines[rows, places], kind="stable")], len(leaders), asked)
        lowest = partial(_lowest_in_group, scores, threshold, *_followers(leaders))
        leaders = _joined(options, lowest, threshold, f"confirming, {number} of {len(_BANDS)}")[leaders]
    return leaders


def _closest_earlier(links: Int[np.ndarray, "links 2"], count: int, asked: int) -> Int[np.ndarray, "rows asked"]:
    """For each leader, the earlier ones of its first distinct links."""
    early, late = np.sort(links[links[:, 0] != links[:, 1]], axis=1).T
    options = np.full((count, asked), NONE, np.int32)
    for column in options.T:
        rows, firsts = np.unique(late, return_index=True)
        column[rows] = early[firsts]
        left = column[late] != early
        early, late = early[left], late[left]
    return options


def _followers(leaders: Int[np.ndarray, " rows"]) -> tuple[Int[np.ndarray, " led"], Int[np.ndarray, " led"]]:
    """The rows that lead no group, in the order of their leaders, and those leaders."""
    rows = np.flatnonzero(leaders != np.arange(len(leaders)))
    rows = rows[np.argsort(leaders[rows], kind="stable")]
    return rows, leaders[rows]


def _lowest_in_group(
    scores: Scores,
    threshold: float,
    followers: Int[np.ndarray, " led"],
    their_leaders: Int[np.ndarray, " led"],
    pairs: Int[np.ndarray, "pairs 2"],
) -> Float[np.ndarray, " pairs"]:
    """The first leader's lowest score against the second's group, whose followers are asked only if it passes."""
    lowest = scores(pairs)
    starts, ends = (np.searchsorted(their_leaders, pairs[:, 1], side) for side in ("left", "right"))
    counts = (ends - starts) * (lowest >= threshold)
    owners = np.repeat(np.arange(len(pairs)), counts)
    rows = followers[np.arange(len(owners)) + (ends - np.cumsum(counts))[owners]]
    if len(rows):
        np.minimum.at(lowest, owners, scores(np.stack([pairs[owners, 0], rows], axis=1)))
    return lowest


def _joined(
    earlier: Int[np.ndarray, "rows asked"], scores: Scores, threshold: float, title: str
) -> Int[np.ndarray, " rows"]:
    """Each row joins the best-scoring leader of its earlier rows' groups, if that reaches the threshold, or leads.

    Rows go in waves, each after all its earlier rows, so that many pairs are scored at once.
    """
    leaders, waves = np.arange(len(earlier), dtype=np.int32), [0] * (len(earlier) + 1)
    waiting = np.flatnonzero(earlier[:, 0] != NONE)
    for row in waiting.tolist():
        waves[row] = 1 + max(map(waves.__getitem__, earlier[row].tolist()))
    waiting = waiting[np.argsort(wave_of := np.array(waves)[waiting], kind="stable")]
    starts = np.union1d(np.flatnonzero(np.diff(np.sort(wave_of))) + 1, np.arange(0, len(waiting), _BLOCK))
    with progress_bar(title, "rows", len(waiting)) as bar:
        for rows in np.split(waiting, starts)[1:]:
            options = np.sort(np.where(earlier[rows] == NONE, NONE, leaders[earlier[rows]]), axis=1)
            asked, found = _is_new(options), np.full(options.shape, -np.inf)
            found[asked] = scores(np.stack([options[asked], rows[np.nonzero(asked)[0]]], axis=1))
            best = options[np.arange(len(rows)), found.argmax(1)]
            leaders[rows] = np.where(found.max(1) >= threshold, best, rows)
            bar.update(len(rows))
    return leaders


def _is_new(ordered: Int[np.ndarray, "rows options"]) -> Bool[np.ndarray, "rows options"]:
    return np.diff(ordered, axis=1, prepend=NONE) > 0
