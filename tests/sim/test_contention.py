"""Faults, fabrics and neighbours against times worked out by hand. A NIC moves 1 GB in 20 ms."""

from statistics import mean

import pytest
from pytest import approx

import dessim
from support.wires import ends_ms, send, wires

WORK = {"name": "a", "compute": "10 ms", "gpus": 0}
CROSSING = [send("a", 0, 2), send("b", 1, 3)]


def during(start_ms, end_ms, **fault):
    return {**fault, "start": f"{start_ms} ms", "end": end_ms and f"{end_ms} ms"}


@pytest.mark.parametrize(
    "faults, end_ms",
    [
        ([during(2, 8, gpu=0, slowdown=3)], 14),  # 6 ms do the work of 2
        ([during(6, None, gpu=0, slowdown=2)], 14),  # the last 4 ms of work take 8
        ([during(0, 8, gpu=0, slowdown=2), during(4, 8, gpu=0, slowdown=2)], 15),  # 2 + 1 ms of work by 8 ms
        ([during(10, 20, gpu=0, slowdown=2)], 10),
    ],
)
def test_a_slowdown_acts_while_it_lasts(faults, end_ms):
    assert ends_ms(wires([WORK], faults=faults)) == approx({"a": end_ms})


@pytest.mark.parametrize(
    "fault, end_ms",
    [
        (during(4, 12, nic=0, bandwidth="25%"), 26),  # 8 ms do the work of 2
        (during(0, 7, nic=2, bandwidth="0%"), 27),
        (during(10, None, uplink=1, bandwidth="25%"), 30),  # the leaf's 100 GB/s fall to 25 for the second half
        (during(0, None, uplink=1, bandwidth="50%"), 20),  # which still leaves a NIC's worth
    ],
)
def test_a_weak_link_acts_while_it_lasts(fault, end_ms):
    assert ends_ms(wires([send("a", 0, 2)], faults=[fault])) == approx({"a": end_ms})


def test_a_link_that_stays_dead_is_named_even_while_a_neighbour_runs():
    other = {"name": "other", "on_nodes": [1, 3], "tasks": [send("n", 1, 3)]}
    scenario = wires([send("a", 0, 2)], faults=[during(5, None, nic=2, bandwidth="0%")], other_jobs=[other])
    with pytest.raises(dessim.DeadlockError, match="nic 2 is dead"):
        ends_ms(scenario)


def test_adaptive_routing_spreads_the_loss_of_a_spine():
    scenario = wires(CROSSING, fabric={"spines": 4}, faults=[{"spine": 1, "bandwidth": "0%"}])
    assert ends_ms(scenario) == approx({"a": 20 * 4 / 3, "b": 20 * 4 / 3})


def test_two_hashed_flows_collide_on_two_spines_half_of_the_time():
    ends = [ends_ms(wires(CROSSING, fabric={"routing": "ecmp"}, seed=seed)) for seed in range(60)]
    assert {(round(each["a"]), round(each["b"])) for each in ends} == {(20, 20), (40, 40)}
    assert mean(each["a"] for each in ends) == approx(30, abs=4)  # three standard errors


def test_queue_pairs_even_out_the_spines():
    """Of 128 parts the fuller spine gets 64 and a deviation of 5.7, each part 1/64 of 20 ms."""
    for seed in range(5):
        ends = ends_ms(wires(CROSSING, fabric={"routing": "ecmp", "queue_pairs": 64}, seed=seed))
        assert 20 <= max(ends.values()) <= (64 + 3 * 5.7) / 64 * 20


@pytest.mark.parametrize("faults, far_ms", [([], 40), ([{"core": 1, "bandwidth": "50%"}], 80)])
def test_only_traffic_between_pods_crosses_the_core(faults, far_ms):
    """A pod's 200 GB/s of uplinks become 50 of core, which two flows share."""
    tasks = [send("near", 1, 3), send("a", 0, 4), send("b", 2, 6)]
    scenario = wires(tasks, nodes=8, fabric={"nodes_per_pod": 4, "core_oversubscription": 4}, faults=faults)
    assert ends_ms(scenario) == approx({"near": 20, "a": far_ms, "b": far_ms})


@pytest.mark.parametrize("weights", [{"a": 4}, {"b": 0.25}])
def test_weights_divide_a_link(weights):
    """a gets 40 of the 50 GB/s. The link is never idle, so b ends when it would have anyway."""
    assert ends_ms(wires(CROSSING, fabric={"oversubscription": 2, "weights": weights})) == approx({"a": 25, "b": 40})


@pytest.mark.parametrize(
    "theirs, weights, end_ms",
    [
        ([send("n", 1, 3, "50 MB")], {}, 40),  # it repeats, so it always takes half
        ([send("n", 3, 1, "50 MB")], {}, 20),  # links are full duplex
        ([send("n", 1, 3, "50 MB")], {"other": 3}, 80),
        ([send("n", 1, 3, "50 MB")], {"main": 4}, 25),
        # 10 ms alone and 10 ms at half rate move 750 MB, and the rest takes 5 ms alone.
        ([{**WORK, "gpus": 1}, send("n", 1, 3, "250 MB", after=["a"])], {}, 25),
    ],
)
def test_a_neighbour_takes_its_share_of_an_uplink(theirs, weights, end_ms):
    other = {"name": "other", "on_nodes": [1, 3], "tasks": theirs}
    scenario = wires([send("a", 0, 2)], fabric={"oversubscription": 2, "weights": weights}, other_jobs=[other])
    assert ends_ms(scenario) == approx({"a": end_ms})
