"""The phase table, memory by stage, remedies and warnings, through the public API."""

import pytest
from pytest import approx

import dessim

GB = 10**9
TIMED = {"forward": "1 ms", "backward_input": "1 ms", "backward_weight": "1 ms", "saved": "30 GB", "weights": "1 GB"}
PIPELINE = {
    "cluster": {"gpu": "h100-sxm", "nodes": 1, "gpus_per_node": 4, "ideal": True},
    "model": {"layers": 4, "timed": TIMED},
    "parallel": {"pp": 4},
    "training": {"global_batch": 8},
}
LLAMA = {
    "cluster": {"gpu": "h100-sxm", "nodes": 1},
    "model": {"preset": "llama3-70b", "layers": 8},
    "parallel": {"pp": 2},
    "training": {"seq_len": 8192, "micro_batch": 4, "global_batch": 128},
}


def run(scenario, edits=()):
    return dessim.simulate(dessim.load(scenario, edits))


def test_the_phase_table_of_1f1b():
    result = run(PIPELINE)
    table = result.phase_breakdown_s
    # Until the first backward starts at 4 ms, the four stages run 4, 3, 2 and 1 forward passes.
    assert table["warmup"] == approx(
        {"forward": 0.0025, "backward": 0, "recompute": 0, "optimizer": 0, "waiting": 0.0015}
    )
    assert table["cooldown"]["forward"] == 0
    assert {phase: sum(row.values()) for phase, row in table.items()} == approx(result.phases_s)
    assert sum(row["backward"] for row in table.values()) == approx(8 * 0.002)


def test_each_stage_holds_its_microbatches_in_flight():
    memory = run(PIPELINE).memory
    assert [stage["peak_bytes"] for stage in memory["stages"]] == [121 * GB, 91 * GB, 61 * GB, 31 * GB]
    assert [stage["fits"] for stage in memory["stages"]] == [False, False, True, True]
    assert memory["stage"] == 0
    assert memory["excess_bytes"] == 121 * GB + memory["reserve_bytes"] - memory["capacity_bytes"]


def test_components_add_up_to_the_peak():
    memory = run(LLAMA).memory
    for category, size_bytes in memory["at_peak_bytes"].items():
        assert sum(row[category] for row in memory["by_component_bytes"].values()) == size_bytes


@pytest.mark.parametrize("schedule", ["1f1b", "gpipe"])
def test_a_remedy_gives_the_peak_that_it_promises(schedule):
    edits = [f"parallel.schedule={schedule}"]
    result = run(LLAMA, edits)
    assert not result.memory["fits"]
    assert len(result.remedies) > 1
    for edit, peak_bytes, fits in result.remedies:
        memory = run(LLAMA, [*edits, edit]).memory
        assert (memory["peak_bytes"], memory["fits"]) == (peak_bytes, fits)
        assert peak_bytes < result.memory["peak_bytes"]


@pytest.mark.parametrize(
    "edit",
    [
        "parallel.cp_kind=ulysses",
        "training.overlap.tp=true",
        "training.recompute.layers=1",
        "training.muon_rounds=3",
        "training.precision.routed_experts={compute: fp8}",
        "cluster.pcie={bandwidth: 1 GB/s}",
        "moe={dispatcher: deepep}",
        "training.overlap.ep=true",
        "seed=1",
    ],
)
def test_an_idle_setting_is_named(edit):
    (warning,) = run(LLAMA, [edit]).warnings
    assert warning.startswith(f"{edit.partition('=')[0]} has no effect")
