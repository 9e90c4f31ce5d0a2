"""Short walks from a query through the known outfits, which give the pair features of its candidates.

The work per query is bounded, whatever the size of the graph or of its hubs, and no items × items
matrix is ever formed. The loops index arrays and do not slice them, because in Numba a slice costs
more than the step that it serves. Their users stay in this file, since Numba's cache does not notice
a change in another.
"""

from typing import NamedTuple

import numpy as np

from compat_lit.models.compiled import compiled

# The marks that the walks leave on the outfits and the nodes that they reach: the first pair features.
CHANCE = 0  # the sum over query items q of P(reached | q)
STRENGTH = 1  # the same, but dividing by the root of q's outfits, which favours popular items
OVERLAP = 2  # the part of the query, weighted by rarity, in the outfit; for a node, in its best outfit
KNN_CHANCE = 3  # CHANCE from the visual neighbours of the query items
KNN_OVERLAP = 4  # OVERLAP where a visual neighbour stands in
SHARED = 5  # query items in the outfit; for a node, its outfits with any
SHARED_TWICE = 6  # the node's outfits with two or more query items
TWO_STEPS = 7  # the chance of reaching the node through a partner of the query
TWO_STEP_PATHS = 8
MARKS = 9
# The next four are the best of these marks among the candidate's visual neighbours.
INHERITED = np.array([CHANCE, OVERLAP, KNN_CHANCE, KNN_OVERLAP])
BEST_COSINE = 13  # of the candidate's visual vector with those of the query items
MEAN_COSINE = 14
POPULARITY = 15  # the candidate's outfits
QUERY_POPULARITY = 16  # the mean of log(1 + outfits) over the query
QUERY_SHARE = 17  # one over the query's length
# Each query item has a vote, which goes to the outfits of itself and its visual neighbours by resemblance.
VOTES = 18  # those of the outfits of the candidate and its visual neighbours, by resemblance again
EXPECTED_VOTES = 19  # the same if all outfits had equal votes
PAIR_FEATURES = 20
VOTE_MARK = MARKS  # where the votes stand beside the other marks
# The marks that are zero unless the candidate is a partner of the query.
DIRECT = [CHANCE, STRENGTH, OVERLAP, SHARED, SHARED_TWICE]

# The decoder sees log(1 + feature), so each mark is scaled to where its differences matter.
SCALES = np.array([20, 3, 5, 20, 5, 1, 1, 300, 0.2], np.float32)
VOTE_SCALE = 30
ABSTENTION = 0.5  # outfits, added to those that share a vote, so that an item unlike them all has little say

# What bounds a walk. Of more outfits, it takes the latest.
OUTFITS_PER_ITEM = 256
OUTFITS_PER_NEIGHBOUR = 8
SECOND_STEP_NODES = 2048

SEEN, COMPLETES = 1, 2  # the second is a node that makes the query a known outfit
INDEX = np.uint32  # unsigned, or Numba checks each index for counting from the end


class Arrays(NamedTuple):
    """A context and its items' inputs, as Numba takes them."""

    outfit_offsets: np.ndarray
    outfit_nodes: np.ndarray
    node_offsets: np.ndarray
    node_outfits: np.ndarray
    items: np.ndarray  # each node's row of the next four
    visual: np.ndarray  # (items, d) unit vectors
    knn_index: np.ndarray  # (items, K) nodes
    knn_weight: np.ndarray  # (items, K) how far each neighbour may stand in, from 0 to 1
    resemblance: np.ndarray  # (items, K) how far it shares in the item's votes, likewise


class Visits(NamedTuple):
    """Marks on outfits or nodes, and a list of those that have any, so that wiping them is quick."""

    marks: np.ndarray
    seen: np.ndarray
    visited: np.ndarray


@compiled
def find_pair_features(
    graph: Arrays,
    outfits: Visits,
    nodes: Visits,
    offsets: np.ndarray,
    members: np.ndarray,
    candidates: np.ndarray,
    first: int,
    stride: int,
    features: np.ndarray,
    known: np.ndarray,
) -> None:
    block, resembling = -1, np.empty(candidates.shape[1])
    for index in range(first, len(features), stride):
        query = np.sort(members[offsets[index] : offsets[index + 1]])  # so that sums ignore the given order
        outfit_count, cast = _reach_outfits(graph, query, outfits)
        node_count = _reach_nodes(graph, query, outfits, outfit_count, nodes)
        earlier, block = block, index * len(candidates) // len(features)
        offered = candidates[block]
        if block != earlier:
            for place, node in enumerate(offered):
                resembling[place] = _resembling_outfits(graph, node)
        _take_second_step(graph, offered, nodes, node_count)
        _read(graph, query, offered, nodes, features[index], known[index])
        votes_per_outfit = cast / max(1, len(graph.outfit_offsets) - 1)
        features[index, :, EXPECTED_VOTES] = VOTE_SCALE * votes_per_outfit * resembling
        _wipe(outfits, outfit_count)
        _wipe(nodes, node_count)


@compiled
def put_partners(
    graph: Arrays,
    outfits: Visits,
    nodes: Visits,
    listeners: tuple[np.ndarray, np.ndarray, np.ndarray],
    categories: np.ndarray,
    pool: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    most: int,
    shortlists: np.ndarray,
) -> None:
    """The `most` nodes of the pool that get or inherit the most marks take the last places of each row.

    `listeners` has, in CSC form, the items that have each node as a visual neighbour, and with what weight.
    Those share its category, so `categories`, which may lack the last nodes, spares looking at most of them.
    """
    starts, rows, weights = listeners
    is_in_pool, is_wanted = np.zeros(len(graph.items), np.bool_), np.zeros(len(categories), np.bool_)
    for node in pool:
        is_in_pool[node] = True
        if node < len(categories):
            is_wanted[categories[node]] = True
    for index, shortlist in enumerate(shortlists):
        query = np.sort(members[offsets[index] : offsets[index + 1]])
        outfit_count, _ = _reach_outfits(graph, query, outfits)
        node_count = _reach_nodes(graph, query, outfits, outfit_count, nodes)
        _wipe(outfits, outfit_count)
        totals = outfits  # wiped, they serve for nodes
        count = 0
        for node in nodes.visited[:node_count]:
            chance = nodes.marks[node, CHANCE] + nodes.marks[node, KNN_CHANCE]
            if is_in_pool[node]:
                count = _credit(totals, count, node, chance)
            if node + 1 < len(starts) and (node >= len(categories) or is_wanted[categories[node]]):
                for place in range(starts[node], starts[node + 1]):
                    listener = INDEX(rows[place])
                    if is_in_pool[listener]:
                        count = _credit(totals, count, listener, chance * weights[place])
        best, seen = totals.visited[:count], totals.seen
        if count > most:
            best = best[np.argpartition(-totals.marks[best, CHANCE], most)]
            seen[best[most:]] = 0
        others = shortlist[seen[shortlist] == 0][: len(shortlist) - min(count, most)]
        shortlist[: len(others)], shortlist[len(others) :] = others, best[:most]
        _wipe(totals, count)
        _wipe(nodes, node_count)


@compiled
def _credit(totals: Visits, count: int, node: int, chance: float) -> int:
    """How many nodes have any, now."""
    totals.marks[node, CHANCE] += chance
    totals.visited[INDEX(count)] = node
    count += totals.seen[node] == 0
    totals.seen[node] = SEEN
    return count


@compiled
def _reach_outfits(graph: Arrays, query: np.ndarray, visits: Visits) -> tuple[int, float]:
    """How many were reached, and the votes that the query has cast."""
    marks, seen, visited = visits
    offsets, outfits, count = graph.node_offsets, graph.node_outfits, 0
    cast = 0.0
    rarities = (1.0 + offsets[query + 1] - offsets[query]) ** -0.5
    for own, rarity in zip(query, rarities / rarities.sum()):  # noqa: B905 (Numba has no `strict`)
        item = graph.items[own]
        voters = _resembling_outfits(graph, own)
        cast += voters / (voters + ABSTENTION)
        for k in range(-1, graph.knn_index.shape[1]):  # the item itself, then its visual neighbours
            node = own if k < 0 else graph.knn_index[item, k]
            popularity = offsets[node + 1] - offsets[node]
            taken = min(popularity, OUTFITS_PER_ITEM if k < 0 else OUTFITS_PER_NEIGHBOUR)
            chance, strength = 1 / taken, popularity**0.5 / taken
            resemblance = 1.0 if k < 0 else graph.resemblance[item, k]
            vote = resemblance * popularity / taken / (voters + ABSTENTION)
            for place in range(offsets[node + 1] - taken, offsets[node + 1]):
                outfit = visited[INDEX(count)] = INDEX(outfits[place])
                count += seen[outfit] == 0  # so only a new one stays on the list, at no cost of a branch
                seen[outfit] = SEEN
                marks[outfit, VOTE_MARK] += vote
                if k < 0:
                    marks[outfit, CHANCE] += chance
                    marks[outfit, STRENGTH] += strength
                    marks[outfit, OVERLAP] += rarity
                    marks[outfit, SHARED] += 1
                else:
                    marks[outfit, KNN_CHANCE] += graph.knn_weight[item, k] * chance
                    marks[outfit, KNN_OVERLAP] += graph.knn_weight[item, k] * rarity
    return count, cast


@compiled
def _resembling_outfits(graph: Arrays, node: int) -> float:
    """The node's outfits, and those of its visual neighbours by resemblance."""
    offsets, item = graph.node_offsets, graph.items[node]
    total = float(offsets[node + 1] - offsets[node])
    for k in range(graph.knn_index.shape[1]):
        neighbour = graph.knn_index[item, k]
        total += graph.resemblance[item, k] * (offsets[neighbour + 1] - offsets[neighbour])
    return total


@compiled
def _reach_nodes(graph: Arrays, query: np.ndarray, outfits: Visits, outfit_count: int, visits: Visits) -> int:
    marks, seen, visited = visits
    offsets, nodes, count = graph.outfit_offsets, graph.outfit_nodes, 0
    for outfit in outfits.visited[:outfit_count]:
        chance, strength = outfits.marks[outfit, CHANCE], outfits.marks[outfit, STRENGTH]
        overlap, shared = outfits.marks[outfit, OVERLAP], outfits.marks[outfit, SHARED]
        knn_chance, stand_ins = outfits.marks[outfit, KNN_CHANCE], outfits.marks[outfit, KNN_OVERLAP]
        knn_overlap = overlap + stand_ins if stand_ins else stand_ins
        votes = outfits.marks[outfit, VOTE_MARK]
        completes = shared == len(query) == offsets[outfit + 1] - offsets[outfit] - 1
        state = COMPLETES if completes else SEEN
        for place in range(INDEX(offsets[outfit]), INDEX(offsets[outfit + 1])):
            node = visited[INDEX(count)] = INDEX(nodes[place])
            count += seen[node] == 0
            seen[node] = max(seen[node], state)
            marks[node, KNN_CHANCE] += knn_chance
            marks[node, KNN_OVERLAP] = max(marks[node, KNN_OVERLAP], knn_overlap)
            marks[node, VOTE_MARK] += votes
            if shared:  # most outfits are reached only through a visual neighbour
                marks[node, CHANCE] += chance
                marks[node, STRENGTH] += strength
                marks[node, OVERLAP] = max(marks[node, OVERLAP], overlap)
                marks[node, SHARED] += np.float32(1)
                marks[node, SHARED_TWICE] += np.float32(shared > 1)
    for item in query:
        marks[item] = 0
    return count


@compiled
def _take_second_step(graph: Arrays, candidates: np.ndarray, visits: Visits, count: int) -> None:
    """Walk on from the query's partners, sharing a fixed number of steps out by their chance.

    Its marks are right for the candidates alone, which spares listing and wiping all that it reaches.
    """
    marks, offsets, nodes = visits.marks, graph.outfit_offsets, graph.outfit_nodes
    partners, total = visits.visited[:count], 1e-9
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
            outfit = INDEX(graph.node_outfits[spot])
            for place in range(INDEX(offsets[outfit]), INDEX(offsets[outfit + 1])):
                node = INDEX(nodes[place])
                is_other = np.float32(node != partner)
                marks[node, TWO_STEPS] += chance * is_other
                marks[node, TWO_STEP_PATHS] += is_other


@compiled
def _read(
    graph: Arrays,
    query: np.ndarray,
    candidates: np.ndarray,
    visits: Visits,
    features: np.ndarray,
    known: np.ndarray,
) -> None:
    marks, offsets, visual, knn_index = visits.marks, graph.node_offsets, graph.visual, graph.knn_index
    query_visual = visual[graph.items[query]]
    query_popularity = np.log1p(offsets[query + 1] - offsets[query]).mean()
    inherited = np.zeros(len(INHERITED), np.float32)
    for c, node in enumerate(candidates):
        item = graph.items[node]
        for mark in range(MARKS):
            features[c, mark] = SCALES[mark] * marks[node, mark]
        votes = marks[node, VOTE_MARK]
        for k in range(knn_index.shape[1]):
            neighbour, knn_weight = knn_index[item, k], graph.knn_weight[item, k]
            votes += graph.resemblance[item, k] * marks[neighbour, VOTE_MARK]
            for j in range(len(INHERITED)):
                inherited[j] = max(inherited[j], knn_weight * marks[neighbour, INHERITED[j]])
        for j in range(len(INHERITED)):
            features[c, MARKS + j] = SCALES[INHERITED[j]] * inherited[j]
            inherited[j] = 0
        best, total = np.float32(-1), np.float32(0)
        for q in range(len(query)):
            cosine = np.float32(0)
            for j in range(visual.shape[1]):
                cosine += query_visual[q, j] * visual[item, j]
            best, total = max(best, cosine), total + cosine
        features[c, BEST_COSINE] = best
        features[c, MEAN_COSINE] = total / len(query)
        features[c, VOTES] = VOTE_SCALE * votes
        features[c, POPULARITY] = offsets[node + 1] - offsets[node]
        features[c, QUERY_POPULARITY] = query_popularity
        features[c, QUERY_SHARE] = 1 / len(query)
        known[c] = visits.seen[node] == COMPLETES


@compiled
def _wipe(visits: Visits, count: int) -> None:
    for key in visits.visited[:count]:
        visits.seen[key] = 0
        visits.marks[key, VOTE_MARK] = 0
        for mark in range(TWO_STEPS):
            visits.marks[key, mark] = 0
