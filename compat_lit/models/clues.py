"""What the known outfits say about a query and a candidate, found by short walks from the query.

The work per query is bounded, whatever the size of the graph or of its hubs, and no items × items
matrix is ever formed. Numba compiles the walks on first use; they index arrays and do not slice
them, because a slice costs more than the step that it serves.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit

from compat_lit.graph.context import Context
from compat_lit.models.rows import Stacked, Tables, take_rows
from data_prep.groups import Groups

# The marks that the walks leave on the outfits and the nodes that they reach.
CHANCE = 0  # the sum over query items q of P(reached | q)
STRENGTH = 1  # the same, but dividing by the root of q's outfits, which favours busy items
OVERLAP = 2  # the part of the query, weighted by rarity, in the outfit; for a node, in its best outfit
ALIKE_CHANCE = 3  # CHANCE from the look-alikes of the query items
ALIKE_OVERLAP = 4  # OVERLAP where a look-alike stands in
SHARED = 5  # query items in the outfit; for a node, its outfits with any
SHARED_TWICE = 6  # the node's outfits with two or more query items
TWO_STEPS = 7  # the chance of reaching the node through a partner of the query
TWO_STEP_PATHS = 8
MARKS = 9
# A candidate also gets these marks of its look-alikes.
INHERITED = np.array([CHANCE, OVERLAP, ALIKE_CHANCE, ALIKE_OVERLAP])
BEST_LOOK, MEAN_LOOK, USAGE, QUERY_USAGE, QUERY_SHARE = range(MARKS + len(INHERITED), CLUES := 18)

# The decoder sees log(1 + clue), so each is scaled to where its differences matter.
SCALES = np.array([20, 3, 5, 20, 5, 1, 1, 300, 0.2], np.float32)
UNRELATED_LOOK = 4 * np.log(1.1)  # what the decoder sees of a cosine of zero
# The marks that are zero unless the candidate is a partner of the query.
DIRECT = [CHANCE, STRENGTH, OVERLAP, SHARED, SHARED_TWICE]

SEEN, COMPLETES = 1, 2  # the second is a node that makes the query a known outfit

INDEX = np.uint32  # unsigned, or Numba checks each index for counting from the end

OUTFITS_PER_ITEM = 256
OUTFITS_PER_LOOKALIKE = 8
SECOND_STEP_NODES = 2048


class Graph(NamedTuple):
    outfit_offsets: np.ndarray
    outfit_nodes: np.ndarray
    node_offsets: np.ndarray
    node_outfits: np.ndarray
    items: np.ndarray  # each node's row of the next three
    looks: Any  # (items, d) unit vectors
    alikes: Any  # (items, K) nodes
    likeness: Any  # (items, K) how far each look-alike may stand in, from 0 to 1

    @classmethod
    def of(cls, context: Context, inputs: Tables) -> "Graph":
        # Look-alikes are items, and no copy stands for them.
        alikes = inputs["alikes"] if context.copies is None else np.zeros((0, 0), np.int32)
        outfits, nodes = context.outfits, context.memberships
        walks = outfits.offsets, outfits.members.astype(INDEX), nodes.offsets, nodes.members.astype(INDEX)
        return cls(*walks, context.items, inputs["looks"], alikes, inputs["likeness"])

    def as_arrays(self, queries: Groups, candidates: np.ndarray) -> "Graph":
        """For Numba. Stacked tables give way to the rows that these queries and candidates need."""
        *walks, items, looks, alikes, likeness = self
        if isinstance(looks, Stacked):
            nodes, items = np.union1d(queries.members, candidates), np.zeros(len(items), np.int64)
            items[nodes] = np.arange(len(nodes))
            looks, alikes, likeness = (take_rows(table, nodes).numpy() for table in (looks, alikes, likeness))
        return Graph._make([*walks, items, looks, alikes.view(INDEX), likeness])


class Trail(NamedTuple):
    """Marks on outfits or nodes, and a list of those that have any, so that wiping them is quick."""

    marks: np.ndarray
    seen: np.ndarray
    visited: np.ndarray


_clean_trails: list[Trail] = []


@contextmanager
def _borrowed_trail(size: int) -> Iterator[Trail]:
    """Trails are used again, since in a large graph a new one costs more than a query's walk."""
    try:
        trail = _clean_trails.pop()
    except IndexError:
        trail = None
    if trail is None or len(trail.seen) < size:
        trail = Trail(
            np.zeros((size, MARKS), np.float32), np.zeros(size, np.uint8), np.empty(size + 1, INDEX)
        )
    yield trail
    _clean_trails.append(trail)


def find_clues(graph: Graph, queries: Groups, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clues as (queries, C, CLUES), and whether query and candidate make up exactly a known outfit.

    `candidates` is (blocks, C): each block of consecutive queries shares one row.
    """
    clues = np.zeros((len(queries), candidates.shape[1], CLUES), np.float32)
    known = np.zeros(clues.shape[:2], bool)
    graph, candidates = graph.as_arrays(queries, candidates), np.array(candidates, np.int64, order="C")
    threads = min(torch.get_num_threads(), 1 + len(queries) // 256)
    size = max(len(graph.outfit_offsets), len(graph.node_offsets))

    def work(thread: int) -> None:
        with _borrowed_trail(size) as outfits, _borrowed_trail(size) as nodes:
            _find(
                graph,
                outfits,
                nodes,
                queries.offsets,
                queries.members,
                candidates,
                thread,
                threads,
                clues,
                known,
            )

    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(work, range(threads)))
    return clues, known


compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@compiled
def _find(
    graph: Graph,
    outfits: Trail,
    nodes: Trail,
    offsets: np.ndarray,
    members: np.ndarray,
    candidates: np.ndarray,
    first: int,
    stride: int,
    clues: np.ndarray,
    known: np.ndarray,
) -> None:
    for index in range(first, len(clues), stride):
        query = np.sort(members[offsets[index] : offsets[index + 1]])  # so that sums ignore the given order
        outfit_count = _reach_outfits(graph, query, outfits)
        node_count = _reach_nodes(graph, query, outfits, outfit_count, nodes)
        offered = candidates[index * len(candidates) // len(clues)]
        _take_second_step(graph, offered, nodes, node_count)
        _read(graph, query, offered, nodes, clues[index], known[index])
        _wipe(outfits, outfit_count)
        _wipe(nodes, node_count)


@compiled
def _reach_outfits(graph: Graph, query: np.ndarray, trail: Trail) -> int:
    (marks, seen, visited), offsets, outfits, count = trail, graph.node_offsets, graph.node_outfits, 0
    rarities = (1.0 + offsets[query + 1] - offsets[query]) ** -0.5
    for own, rarity in zip(query, rarities / rarities.sum()):  # noqa: B905 (Numba has no `strict`)
        item = graph.items[own]
        for k in range(-1, graph.alikes.shape[1]):  # the item itself, then its look-alikes
            node = own if k < 0 else graph.alikes[item, k]
            usage = offsets[node + 1] - offsets[node]
            taken = min(usage, OUTFITS_PER_ITEM if k < 0 else OUTFITS_PER_LOOKALIKE)
            chance, strength = 1 / taken, usage**0.5 / taken
            for place in range(offsets[node + 1] - taken, offsets[node + 1]):
                outfit = visited[INDEX(count)] = outfits[place]
                count, seen[outfit] = count + (seen[outfit] == 0), SEEN
                if k < 0:
                    marks[outfit, CHANCE] += chance
                    marks[outfit, STRENGTH] += strength
                    marks[outfit, OVERLAP] += rarity
                    marks[outfit, SHARED] += 1
                else:
                    marks[outfit, ALIKE_CHANCE] += graph.likeness[item, k] * chance
                    marks[outfit, ALIKE_OVERLAP] += graph.likeness[item, k] * rarity
    return count


@compiled
def _reach_nodes(graph: Graph, query: np.ndarray, outfits: Trail, outfit_count: int, trail: Trail) -> int:
    (marks, seen, visited), offsets, nodes, count = trail, graph.outfit_offsets, graph.outfit_nodes, 0
    for outfit in outfits.visited[:outfit_count]:
        chance, strength = outfits.marks[outfit, CHANCE], outfits.marks[outfit, STRENGTH]
        overlap, shared = outfits.marks[outfit, OVERLAP], outfits.marks[outfit, SHARED]
        alike_chance, stand_ins = outfits.marks[outfit, ALIKE_CHANCE], outfits.marks[outfit, ALIKE_OVERLAP]
        alike_overlap = overlap + stand_ins if stand_ins else stand_ins
        completes = shared == len(query) == offsets[outfit + 1] - offsets[outfit] - 1
        state = COMPLETES if completes else SEEN
        for place in range(INDEX(offsets[outfit]), INDEX(offsets[outfit + 1])):
            node = visited[INDEX(count)] = nodes[place]
            count, seen[node] = count + (seen[node] == 0), max(seen[node], state)
            marks[node, CHANCE] += chance
            marks[node, STRENGTH] += strength
            marks[node, OVERLAP] = max(marks[node, OVERLAP], overlap)
            marks[node, ALIKE_CHANCE] += alike_chance
            marks[node, ALIKE_OVERLAP] = max(marks[node, ALIKE_OVERLAP], alike_overlap)
            marks[node, SHARED] += np.float32(shared > 0)
            marks[node, SHARED_TWICE] += np.float32(shared > 1)
    for item in query:
        marks[item] = 0
    return count


@compiled
def _take_second_step(graph: Graph, candidates: np.ndarray, trail: Trail, count: int) -> None:
    """Walk on from the query's partners, sharing a fixed number of steps out by their chance.

    Its marks are right for the candidates alone, which spares listing and wiping all that it reaches.
    """
    marks, offsets, nodes = trail.marks, graph.outfit_offsets, graph.outfit_nodes
    partners, total = trail.visited[:count], 1e-9
    for node in candidates:
        marks[node, TWO_STEPS] = marks[node, TWO_STEP_PATHS] = 0
    for partner in partners:
        total += marks[partner, CHANCE]
    for partner in partners:
        steps = marks[partner, CHANCE] / total * SECOND_STEP_NODES
        if steps < 1:
            continue
        end = graph.node_offsets[partner + 1]
        taken = min(end - graph.node_offsets[partner], 1 + int(steps * (len(offsets) - 1) / len(nodes)))
        chance = np.float32(marks[partner, CHANCE] / total / taken)
        for spot in range(end - taken, end):
            outfit = graph.node_outfits[spot]
            for place in range(INDEX(offsets[outfit]), INDEX(offsets[outfit + 1])):
                node = nodes[place]
                marks[node, TWO_STEPS] += chance * np.float32(node != partner)
                marks[node, TWO_STEP_PATHS] += np.float32(node != partner)


@compiled
def _read(
    graph: Graph,
    query: np.ndarray,
    candidates: np.ndarray,
    trail: Trail,
    clues: np.ndarray,
    known: np.ndarray,
) -> None:
    marks, offsets, looks, alikes = trail.marks, graph.node_offsets, graph.looks, graph.alikes
    query_looks, query_usage = looks[graph.items[query]], np.log1p(offsets[query + 1] - offsets[query]).mean()
    inherited = np.zeros(len(INHERITED), np.float32)
    for c, node in enumerate(candidates):
        item = graph.items[node]
        for mark in range(MARKS):
            clues[c, mark] = SCALES[mark] * marks[node, mark]
        for k in range(alikes.shape[1]):
            alike, likeness = alikes[item, k], graph.likeness[item, k]
            for j in range(len(INHERITED)):
                inherited[j] = max(inherited[j], likeness * marks[alike, INHERITED[j]])
        for j in range(len(INHERITED)):
            clues[c, MARKS + j], inherited[j] = SCALES[INHERITED[j]] * inherited[j], 0
        best, total = np.float32(-1), np.float32(0)
        for q in range(len(query)):
            cosine = np.float32(0)
            for j in range(looks.shape[1]):
                cosine += query_looks[q, j] * looks[item, j]
            best, total = max(best, cosine), total + cosine
        clues[c, BEST_LOOK], clues[c, MEAN_LOOK] = (1.1 + best) ** 4 - 1, (1.1 + total / len(query)) ** 4 - 1
        clues[c, USAGE], clues[c, QUERY_USAGE] = offsets[node + 1] - offsets[node], query_usage
        clues[c, QUERY_SHARE], known[c] = 1 / len(query), trail.seen[node] == COMPLETES


@compiled
def _wipe(trail: Trail, count: int) -> None:
    for key in trail.visited[:count]:
        trail.seen[key] = 0
        for mark in range(TWO_STEPS):
            trail.marks[key, mark] = 0
