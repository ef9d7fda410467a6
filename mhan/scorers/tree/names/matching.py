"""Find labels' names in texts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import Flags, Floats, Ints, budgeted
from mhan.scorers.tree.names.folding import SPACE, fold_texts
from mhan.scorers.tree.names.index import MULTIPLIER, OPENINGS, Kind, NameIndex
from mhan.text.word_cache import Titled

# A shorter word counts only where it stands alone.
_SHORTEST_PART = 4
_LONGEST_ENDING = 3
# The words of a name may have this many characters between them: spaces, and perhaps a short word.
_LONGEST_GAP = 5
_LEAST_COVERAGE = 0.6
# To rank matches, their coverage is rounded to this many steps and their length is capped at this.
_GRADES = 1024
_LETTERS_AT_ONCE, _TEXTS_AT_ONCE = 200_000, 2000
_SOME_WORDS, _SCATTERED, _INSIDE_WORD, _END_OF_WORD, _INFLECTED, _EXACT = map(int, Kind)


class Matches(NamedTuple):
    """One entry for each label with a name in a document, by document and then label; all are (matches,).

    The best occurrence is one `in_title`, then of the highest of `kinds`, then the first. It stands from
    `starts` to `ends` in the text, and is `nested` if it is part of a longer name's. Of a name whose words
    are apart, it is the longest word. `counts` is how often the whole name occurs, and `coverage` the share
    of its letters that is in words that were found.
    """

    documents: Ints
    labels: Ints
    kinds: Ints
    in_title: Flags
    starts: Ints
    ends: Ints
    nested: Flags
    counts: Ints
    coverage: Floats


def match_names(index: NameIndex, documents: Sequence[Titled]) -> Matches:
    """Find the labels' names in these documents. Places count in a document's `full_text`."""
    texts = [document.full_text for document in documents]
    title_lengths = [len(document.title) for document in documents]
    blocks = list(budgeted(map(len, texts), _LETTERS_AT_ONCE, _TEXTS_AT_ONCE)) or [slice(0, 0)]
    parts = [_match(index, texts[block], title_lengths[block], block.start) for block in blocks]
    return Matches(*map(np.concatenate, zip(*parts, strict=True)))


def _match(index: NameIndex, texts: Sequence[str], title_lengths: Sequence[int], first: int) -> Matches:
    folded = fold_texts(texts)
    trie = index.edge_starts, index.edge_codes, index.stem_starts, index.letter_starts, index.letters
    hits = _find_words(folded.codes, folded.unspaced, trie, (index.openings, index.shortcuts))
    hit_starts = np.searchsorted(hits[:, 2], folded.starts)
    in_title = folded.origins[hits[:, 2]] < np.repeat(np.array(title_lengths, np.intp), np.diff(hit_starts))
    names = index.use_starts, index.uses, index.slot_starts, index.slot_names, index.slot_sizes
    table = _find_names(hits, hit_starts, in_title, names)
    documents, name, rank, starts, ends, counts, covered, size = table.T
    labels, coverage = index.name_labels[name], (covered / size).astype(np.float32)
    kinds = rank % len(Kind)
    nested = _nested(starts, ends, kinds >= _END_OF_WORD)

    # One key sorts several times faster than five. Each later part only breaks the ties of those before it.
    pairs = documents * len(index.found) + labels
    merits = (rank * _GRADES + covered * (_GRADES - 1) // size) * _GRADES + np.minimum(
        ends - starts, _GRADES - 1
    )
    order = np.argsort(pairs * (2 * len(Kind) * _GRADES**2) - merits, kind="stable")
    best = order[np.diff(pairs[order], prepend=-1) > 0]
    return Matches(
        (first + documents[best]).astype(np.int32),
        labels[best],
        kinds[best].astype(np.int8),
        rank[best] >= len(Kind),
        folded.origins[starts[best]].astype(np.int32),
        np.maximum(folded.origins[ends[best]], folded.origins[ends[best] - 1] + 1).astype(np.int32),
        nested[best],
        counts[best].astype(np.int32),
        coverage[best],
    )


def _nested(starts: Ints, ends: Ints, strong: Flags) -> Flags:
    """Flag the spans that lie within a longer one that is `strong`."""
    order = np.argsort(starts * (ends.max(initial=0) + 1) - ends, kind="stable")
    starts, ends = starts[order], ends[order]
    reach = np.append(0, np.maximum.accumulate(ends * strong[order]))
    differs = (np.diff(starts, prepend=-1) != 0) | (np.diff(ends, prepend=-1) != 0)
    nested = np.empty(len(order), bool)
    nested[order] = reach[np.maximum.accumulate(np.arange(len(order)) * differs)] >= ends
    return nested


@kernel
def _find_words(
    codes: Ints, unspaced: Flags, trie: tuple[Ints, Ints, Ints, Ints, Ints], aids: tuple[Flags, Ints]
) -> Ints:
    """Find the words of names. Give a row (word, kind, start, end) for each occurrence, in order of start."""
    edge_starts, edge_codes, stem_starts, letter_starts, letters = trie
    openings, shortcuts = aids
    # Could a word end before each place, and another begin at it?
    apart = np.ones(len(codes) + 1, np.bool_)
    starts, count = np.empty(len(codes), np.int64), 0
    for at in range(len(codes) - 1):
        apart[at + 1] = (codes[at] == SPACE) | (codes[at + 1] == SPACE) | unspaced[at] | unspaced[at + 1]
    for at in range(len(codes) - 1):
        starts[np.uint64(count)], first = at, np.int64(codes[at]) * MULTIPLIER
        count += openings[first & OPENINGS - 1] | openings[first + codes[np.uint64(at + 1)] & OPENINGS - 1]
    hits = []
    for start in starts[:count]:
        node, at = 0, start
        while codes[at] != SPACE:
            child = shortcuts[np.uint64(node * MULTIPLIER + codes[at] & len(shortcuts) - 1)]
            if child == 0:
                break
            low, size = edge_starts[node], edge_starts[node + 1] - edge_starts[node]
            if (low < child) & (child <= low + size) & (edge_codes[child - 1] == codes[at]):
                node = child
            else:
                while size > 1:
                    half = size >> 1
                    low, size = low + half * (edge_codes[low + half] <= codes[at]), size - half
                node = low + 1 if size and edge_codes[low] == codes[at] else 0
            if node == 0:
                break
            at += 1
            for word in range(stem_starts[node], stem_starts[node + 1]):
                first, length = letter_starts[word], letter_starts[word + 1] - letter_starts[word]
                agreed = at
                while agreed - start < length and codes[agreed] == letters[first + agreed - start]:
                    agreed += 1
                end = agreed
                while not apart[end] and end - agreed <= _LONGEST_ENDING:
                    end += 1
                if apart[start] and end == agreed == start + length:
                    hits.append((word, _EXACT, start, end))
                elif length < _SHORTEST_PART:
                    continue
                elif end - agreed <= _LONGEST_ENDING:
                    hits.append((word, _INFLECTED if apart[start] else _END_OF_WORD, start, end))
                else:
                    hits.append((word, _INSIDE_WORD, start, agreed))
    table = np.empty((len(hits), 4), np.int64)
    for row, hit in enumerate(hits):
        table[row, 0], table[row, 1], table[row, 2], table[row, 3] = hit
    return table


@kernel
def _find_names(
    hits: Ints, hit_starts: Ints, in_title: Flags, names: tuple[Ints, Ints, Ints, Ints, Ints]
) -> Ints:
    """A row for each name that is found in a document, (matches, 8): the document and the name; the best
    occurrence's rank, start and end; the count; and how many of the name's letters were found, and it has.
    A rank is a Kind, raised above all others if the name is in the title."""
    use_starts, uses, slot_starts, slot_names, slot_sizes = names
    title_rank, count = _EXACT + 1, len(slot_starts) - 1
    # The document in which each slot was last filled, and its first hit there.
    filled, first_hit = np.full(len(uses), -1), np.zeros(len(uses), np.int64)
    # The kind, start and end of the latest run of a name's words up to each slot.
    runs = np.full((len(uses), 3), -1)
    # For each name, its document and then the best rank, start and end, and the count.
    best, touched = np.full((count, 5), -1), np.empty(count, np.int64)
    found = []
    for document in range(len(hit_starts) - 1):
        touches = 0
        for hit in range(hit_starts[document], hit_starts[document + 1]):
            word = hits[hit, 0]
            for use in range(use_starts[word + 1] - 1, use_starts[word] - 1, -1):
                slot = uses[use]
                name, kind, start, end = slot_names[slot], hits[hit, 1], hits[hit, 2], hits[hit, 3]
                if best[name, 0] != document:
                    best[name, 0], best[name, 1], best[name, 4], touched[touches] = document, -1, 0, name
                    touches += 1
                if filled[slot] != document:
                    filled[slot], first_hit[slot], runs[slot, 0] = document, hit, -1
                if slot > slot_starts[name]:
                    has_run = filled[slot - 1] == document and runs[slot - 1, 0] >= 0
                    if not (has_run and 0 <= start - runs[slot - 1, 2] <= _LONGEST_GAP):
                        continue
                    kind, start = min(kind, runs[slot - 1, 0]), runs[slot - 1, 1]
                runs[slot, 0], runs[slot, 1], runs[slot, 2] = kind, start, end
                if slot + 1 == slot_starts[name + 1]:
                    best[name, 4] += 1
                    rank = kind + title_rank * in_title[hit]
                    if rank > best[name, 1]:
                        best[name, 1], best[name, 2], best[name, 3] = rank, start, end
        for name in touched[:touches]:
            size = covered = longest = main_hit = 0
            all_in_title = True
            for slot in range(slot_starts[name], slot_starts[name + 1]):
                size += slot_sizes[slot]
                if filled[slot] == document:
                    covered += slot_sizes[slot]
                    all_in_title &= bool(in_title[first_hit[slot]])
                    if slot_sizes[slot] > longest:
                        longest, main_hit = slot_sizes[slot], first_hit[slot]
            rank, start, end = best[name, 1], best[name, 2], best[name, 3]
            if rank < 0:
                rank = (_SCATTERED if covered == size else _SOME_WORDS) + title_rank * all_in_title
                start, end = hits[main_hit, 2], hits[main_hit, 3]
            if covered >= _LEAST_COVERAGE * size:
                found.append((document, name, rank, start, end, best[name, 4], covered, size))
    table = np.empty((len(found), 8), np.int64)
    for row, match in enumerate(found):
        for column in range(8):
            table[row, column] = match[column]
    return table
