"""The names of a label set as plain arrays."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhan.kernels.checks import check_array, check_indices, check_offsets, require
from mhan.kernels.ragged import Flags, Ints, bounds, owners
from mhan.scorers.tree.names.folding import SPACE, fold
from mhan.text.characters import code_points
from mhan.text.words import is_unspaced

# A name may end in a qualifier, as in "Mercury (planet)".
_QUALIFIER = re.compile(r"\s*[(<\[（][^()<>\[\]（）]*[)>\]）]\s*$")
# From each of these lengths on, one more of a word's last letters may change.
_INFLECTED_FROM = (5, 7)
# Pairs of letters are hashed to so many places, by this odd multiplier. Nodes have _ROOM places each.
OPENINGS, MULTIPLIER, _ROOM = 2**17, 40_503, 4


class Kind(IntEnum):
    """How a name was found, from the weakest way to the strongest."""

    SOME_WORDS = 0
    SCATTERED = 1
    INSIDE_WORD = 2
    END_OF_WORD = 3
    INFLECTED = 4
    EXACT = 5


@dataclass(frozen=True)
class NameIndex:
    """A name is a run of slots, each of which holds a word. Each `*_starts` cuts a flat array into lists.

    The words' stems form a trie: node n has `edge_starts[n]` up to `edge_starts[n + 1]` of the sorted
    `edge_codes`, and edge e leads to node e + 1. `stem_starts` gives each node's words, `letter_starts` each
    word's `letters`, `use_starts` its slots among `uses`, and `slot_starts` each name's slots.

    `found` and `right` (labels, 2, kinds) count the training documents in which a label's name was found,
    outside the title or in it, and those of them that had the label.
    """

    edge_starts: Ints
    edge_codes: Ints
    stem_starts: Ints
    letter_starts: Ints
    letters: Ints
    use_starts: Ints
    uses: Ints
    slot_starts: Ints
    name_labels: Ints
    found: Ints
    right: Ints

    def __post_init__(self) -> None:
        for name, array in self.arrays().items():
            shape = (None, 2, len(Kind)) if name in ("found", "right") else (None,)
            dtype = np.uint32 if name in ("edge_codes", "letters") else np.int32
            check_array(array, f"the label names' {name}", dtype, shape)
        nodes, words, slots = len(self.edge_codes) + 1, len(self.letter_starts) - 1, len(self.uses)
        for name, lists, items in (
            ("edge_starts", nodes, nodes - 1),
            ("stem_starts", nodes, words),
            ("letter_starts", words, len(self.letters)),
            ("use_starts", words, slots),
            ("slot_starts", len(self.name_labels), slots),
        ):
            check_array(getattr(self, name), f"the label names' {name}", shape=(lists + 1,))
            check_offsets(getattr(self, name), f"the label names' {name}", items)
        require((self.edge_starts[1:] > np.arange(nodes))[:-1].all(), "the trie of label names has a cycle")
        # Matching stops at the space that ends a text.
        require(SPACE not in self.letters, "a word of a label's name holds a space")
        require(np.diff(self.letter_starts).all() and np.diff(self.slot_starts).all(), "a name is empty")
        require(np.array_equal(np.sort(self.uses), np.arange(slots)), "a slot of a name lacks its word")
        check_indices(self.name_labels, "the names' labels", len(self.found))
        is_sound = self.right.shape == self.found.shape and (self.right >= 0).all()
        require(is_sound and (self.right <= self.found).all(), "the counts of label names do not agree")

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Give the arrays from which `NameIndex(**arrays)` rebuilds the index."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def slot_names(self) -> Ints:
        return owners(np.diff(self.slot_starts))

    @cached_property
    def slot_sizes(self) -> Ints:
        """The number of letters in each slot's word."""
        sizes = np.zeros(len(self.uses), np.int32)
        sizes[self.uses] = np.repeat(np.diff(self.letter_starts), np.diff(self.use_starts))
        return sizes

    @cached_property
    def shortcuts(self) -> Ints:
        """A hash table of the nodes, by parent and letter, or 0. It saves most searches. Where several share
        a place, it has the first."""
        nodes = np.arange(len(self.edge_codes), 0, -1)
        table = np.zeros(_ROOM << len(nodes).bit_length(), np.int32)
        keys = owners(np.diff(self.edge_starts)) * MULTIPLIER + self.edge_codes
        table[keys[::-1] % len(table)] = nodes
        return table

    @cached_property
    def openings(self) -> Flags:
        """Flag the hash of each stem's first two letters, where a stem of one letter has 0 for its second.
        Most places in a text can so be passed over without a search."""
        firsts = self.edge_codes[: self.edge_starts[1]].astype(np.int64) * MULTIPLIER
        edges, stems = (starts[1 : len(firsts) + 2] for starts in (self.edge_starts, self.stem_starts))
        pairs = np.repeat(firsts, np.diff(edges)) + self.edge_codes[edges[0] : edges[-1]]
        table = np.zeros(OPENINGS, bool)
        table[np.append(pairs, firsts[np.diff(stems) > 0]) % OPENINGS] = True
        return table


def index_names(names: Sequence[Sequence[str]], prior: NameIndex | None = None) -> NameIndex:
    """Index each label's `names`, in any languages. The first labels keep the match counts of a `prior`."""
    phrases = [(label, phrase) for label, spellings in enumerate(names) for phrase in _phrases(spellings)]
    stems = {word: _stem(word) for _, phrase in phrases for word in phrase}
    prefixes = {"", *(stem[: end + 1] for stem in stems.values() for end in range(len(stem)))}
    nodes = {prefix: node for node, prefix in enumerate(sorted(prefixes, key=lambda text: (len(text), text)))}
    words = {word: at for at, word in enumerate(sorted(stems, key=lambda word: (nodes[stems[word]], word)))}
    slots = [words[word] for _, phrase in phrases for word in phrase]
    found, right = np.zeros((2, len(names), 2, len(Kind)), np.int32)
    if prior is not None:
        found[: len(prior.found)], right[: len(prior.right)] = prior.found, prior.right
    return NameIndex(
        edge_starts=_group_starts([nodes[prefix[:-1]] for prefix in nodes if prefix], len(nodes)),
        edge_codes=code_points("".join(prefix[-1:] for prefix in nodes)).copy(),
        stem_starts=_group_starts([nodes[stems[word]] for word in words], len(nodes)),
        letter_starts=_starts([len(word) for word in words]),
        letters=code_points("".join(words)).copy(),
        use_starts=_group_starts(slots, len(words)),
        uses=np.argsort(slots, kind="stable").astype(np.int32),
        slot_starts=_starts([len(phrase) for _, phrase in phrases]),
        name_labels=np.array([label for label, _ in phrases], np.int32),
        found=found,
        right=right,
    )


def _phrases(names: Sequence[str]) -> list[tuple[str, ...]]:
    forms = (form for name in names for form in (name, _QUALIFIER.sub("", name)))
    return list(dict.fromkeys(filter(None, (tuple(fold(form).split()) for form in forms))))


def _stem(word: str) -> str:
    if is_unspaced(word) or word[-1].isdigit():
        return word
    return word[: len(word) - sum(len(word) >= length for length in _INFLECTED_FROM)]


def _starts(lengths: Sequence[int] | Ints) -> Ints:
    return bounds(np.array(lengths, np.intp)).astype(np.int32)


def _group_starts(groups: list[int], count: int) -> Ints:
    return _starts(np.bincount(np.array(groups, np.intp), minlength=count))
