"""The ends of the engine's integer ranges."""

import pytest

import dessim


def simulate(task, **cluster):
    cluster = {"gpu": "h100-sxm", "nodes": 1, "ideal": True, **cluster}
    return dessim.simulate(dessim.load({"cluster": cluster, "tasks": [{"name": "a", **task}]}))


def test_a_step_beyond_the_clock_is_refused():
    with pytest.raises(dessim.ScenarioError, match="over 100 days"):
        simulate({"gemm": [10**9] * 3, "gpus": 0})


def test_a_crawling_link_is_not_dead():
    assert simulate({"all_to_all": "8 B", "gpus": "0-7"}, nvlink={"bandwidth": "1 B/s"}).step_time_s >= 1
