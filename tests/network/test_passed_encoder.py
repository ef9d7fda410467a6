import pytest
from helpers import all_scores, languages, quick, sample
from torch import nn

import mhan
from mhan.config.choices import PASSED_ENCODERS


class Gated(nn.Module):
    def __init__(self, input_size, hidden_size, factor=1):
        super().__init__()
        self.output_size = factor * hidden_size
        self.linear = nn.Linear(input_size, 2 * self.output_size)

    def forward(self, states, lengths):
        return nn.functional.glu(self.linear(states))


@pytest.mark.parametrize(("encoder", "width"), [(Gated, 20), ({"name": Gated, "factor": 2}, 40)])
def test_a_class_trains_and_its_model_opens_where_the_class_is_known(tmp_path, monkeypatch, encoder, width):
    model, test = quick(languages("en"), model__encoder=encoder), sample("en", "test")
    assert any(isinstance(module, Gated) for module in model.network.modules())
    assert model.embed(test).shape == (len(test), width)
    model.save(tmp_path / "model")
    assert all_scores(mhan.load(tmp_path / "model"), test) == all_scores(model, test)
    monkeypatch.delitem(PASSED_ENCODERS, f"{__name__}:Gated")
    monkeypatch.delitem(globals(), "Gated")
    with pytest.raises(mhan.MhanError, match="define or import that class"):
        mhan.load(tmp_path / "model").predict(test)


def test_a_name_in_a_config_calls_nothing_but_a_module():
    with pytest.raises(mhan.MhanError, match="is no torch module"):
        quick(languages("en"), model__encoder="builtins:print")
