"""Some encoders give all texts nearly the same state, so that only the small differences say anything.

Whatever rounds states must therefore centre them first, and be judged against their spread.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mhan.embeddings.embedding import Table
from mhan.kernels.ragged import Floats

_CENTRE_PASSAGES = 20_000
_ROWS_AT_ONCE = 10_000
_LEAST_SPREAD = 1e-3

# Two ways of running an encoder are compared on these. They were written by a language model.
TRIAL_TEXTS = (
    "The council will close the old bridge for repairs in March. Buses are to take the ring road instead.",
    "A late penalty gave the visitors their first win of the season, and their coach praised the defence.",
    "Shares in the bank fell sharply after it warned that bad loans would wipe out this year's profit.",
    "Doctors say that the new vaccine protects most children, but they want a longer trial before winter.",
    "Her second novel follows three sisters who return to the island where their father kept the lighthouse.",
    "The phone's battery lasts two days, although its camera is slow and the screen scratches easily.",
    "Der Landtag hat den Haushalt beschlossen. Die Opposition hält die Ausgaben für Schulen für zu gering.",
    "Nach starkem Regen sind mehrere Keller vollgelaufen, und die Feuerwehr war die ganze Nacht im Einsatz.",
    "Los agricultores piden ayudas porque la sequía ha reducido a la mitad la cosecha de aceitunas.",
    "Le musée rouvre samedi avec une exposition consacrée aux affiches de cinéma des années trente.",
    "Учёные обнаружили у берегов острова новый вид рыб, который живёт на большой глубине.",
    "新的地铁线路下个月开通，从机场到市中心只需要二十分钟。",
)


def centre_and_spread(blocks: Sequence[NDArray[np.floating]]) -> tuple[Floats, float]:
    """Give the mean (width,) of blocks of states (passages, width), and their typical distance from it."""
    step = 1 + sum(map(len, blocks)) // _CENTRE_PASSAGES
    sample = np.concatenate([states[::step] for states in blocks], dtype=np.float64)
    spread = float(np.sqrt(sample.var(axis=0).sum()))
    return sample.mean(axis=0).astype(np.float32), max(spread, _LEAST_SPREAD)


def centred_table(blocks: Sequence[NDArray[np.floating]], centre: Floats) -> Table:
    """Subtract `centre` from the blocks' states, and store them in 8 bits."""
    starts = ((states, start) for states in blocks for start in range(0, len(states), _ROWS_AT_ONCE))
    return Table.join([Table.quantise(states[at : at + _ROWS_AT_ONCE] - centre) for states, at in starts])


def relative_error(states: Floats, exact: Floats) -> float:
    """Give the typical distance of states (passages, width) from the exact ones, relative to their spread."""
    return float(np.sqrt(np.square(states - exact).sum(axis=1).mean())) / centre_and_spread([exact])[1]
