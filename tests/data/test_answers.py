import pytest

from mhan.data.answers import resolve_answers
from mhan.data.label_set import LabelSet
from mhan.errors import MhanError

LABELS = ["Film; TV", "-misc", "sport", "Avian Influenza", "Arts & culture", "Bird Flu"]


def resolved(cell):
    label_set = LabelSet(LABELS, [1] * len(LABELS), True, "en")
    return resolve_answers([part.strip() for part in cell.split(";")], label_set, "queue.csv:2")


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("Film; TV", ["Film; TV"]),
        ("Sport; film;tv; '-misc", ["sport", "Film; TV", "-misc"]),
        ('NOT "Film; TV"', ["not Film; TV"]),
        ("sport, -misc | bird flu", ["sport", "-misc", "Bird Flu"]),
        ("Swine Influenza; sport", ["Swine Influenza", "sport"]),
        ("New: Sports; new: SPORT", ["Sports", "sport"]),
    ],
)
def test_answers_are_spelt_as_the_model_spells_them(cell, labels):
    assert list(resolved(cell)) == labels


@pytest.mark.parametrize("typo", ["Sports", "Avain Influenza", "Arts and culture", "Bird Fly"])
def test_a_typo_is_refused_with_the_way_to_confirm_it(typo):
    with pytest.raises(MhanError, match=f'queue.csv:2: .*did you mean.*"new: {typo}"'):
        resolved(typo)
