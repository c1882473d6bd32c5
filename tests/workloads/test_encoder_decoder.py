import json

import pytest

import dessim

SMALL = {
    "num_layers": 2,
    "num_decoder_layers": 3,
    "d_model": 64,
    "d_ff": 96,
    "num_heads": 4,
    "d_kv": 8,
    "vocab_size": 128,
}


def run(model, **parallel):
    scenario = {
        "cluster": {"gpu": "h100-sxm", "nodes": 1},
        "model": model,
        "parallel": parallel,
        "training": {"seq_len": 512, "decoder_seq_len": 128, "global_batch": 8},
    }
    return dessim.simulate(dessim.load(scenario))


def test_presets_have_their_published_size():
    assert run("mt5-base").parameters == 582_401_280
    assert run("mt5-xxl").parameters == pytest.approx(12.9e9, rel=2e-3)


@pytest.mark.parametrize("family, matrices, tables", [("t5", 2, 1), ("mt5", 3, 2)])
def test_the_parameters_of_a_config(tmp_path, family, matrices, tables):
    (tmp_path / "config.json").write_text(json.dumps(SMALL | {"model_type": family}))
    attention, mlp = 4 * 64 * 32 + 64, matrices * 64 * 96 + 64
    ends = tables * 128 * 64 + 2 * 64 + 2 * 32 * 4
    assert run(str(tmp_path)).parameters == 2 * (attention + mlp) + 3 * (2 * attention + mlp) + ends


@pytest.mark.parametrize("parallel", [{}, {"tp": 2, "pp": 4}])
def test_flops_follow_both_lengths(parallel):
    source, target, hidden = 512, 128, 768
    mlp = 3 * hidden * 2048
    encoder = source * (4 * hidden**2 + mlp) + 2 * source**2 * hidden
    cross = 2 * (source + target) * hidden**2 + 2 * source * target * hidden
    decoder = target * (4 * hidden**2 + mlp) + target**2 * hidden + cross
    multiplications = 12 * (encoder + decoder) + target * hidden * 250_112
    assert run("mt5-base", **parallel).model_flops == pytest.approx(8 * 3 * 2 * multiplications)


def test_fewer_layers_shorten_both_stacks():
    shortened = run({"preset": "mt5-base", "layers": 8})
    assert shortened.parameters == run({"preset": "mt5-base", "layers": 8, "encoder_layers": 4}).parameters


def test_an_encoder_needs_a_decoder():
    with pytest.raises(dessim.ScenarioError, match=r"encoder_layers.*none of the 24 layers"):
        run({"preset": "mt5-base", "encoder_layers": 24})
