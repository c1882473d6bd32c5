"""Replays of small profiles that the tests write. Times are in microseconds, as in the files."""

import gzip
import json
import tracemalloc

import pytest
from pytest import approx

import dessim
from dessim.traces.profiles import events as event_reader
from dessim.traces.profiles.kineto import read_profiles
from dessim.workloads.replay.meetings import originals_of

EPOCH_US = 1_700_000_000_000_000
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
SEND_RECV = "ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)"
IDEAL = {"gpu": "h100-sxm", "nodes": 2, "gpus_per_node": 1, "nic": {"bandwidth": "10 GB/s"}, "ideal": True}
HALF_NIC = [{"nic": 0, "bandwidth": "50%"}]


def event(category, name, start, duration, **args):
    return {"ph": "X", "cat": category, "name": name, "pid": 0, "ts": EPOCH_US + start, "dur": duration, "args": args}


def kernel(start, duration, name="gemm", stream=7, **args):
    return event("kernel", name, start, duration, stream=stream, **args)


def launch(start, correlation):
    return event("cuda_runtime", "cudaLaunchKernel", start, 1, correlation=correlation)


def sized(called, megabytes, ranks):
    return {
        "Collective name": called,
        "In msg nelems": megabytes * 250_000,
        "dtype": "Float",
        "Group size": len(ranks),
        "Process Group Ranks": str(ranks),
    }


def write(path, events, rank=0, world_size=2):
    text = json.dumps({"traceEvents": events, "distributedInfo": {"rank": rank, "world_size": world_size}}).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def replay(path, cluster=IDEAL, step=None, **keys):
    return dessim.simulate(dessim.load({"cluster": cluster, "replay": {"path": str(path), "step": step}, **keys}))


def step_us(*args, **keys):
    return replay(*args, **keys).step_time_s * 1e6


@pytest.mark.parametrize("name", ["rank.json", "rank.json.gz"])
def test_kernels_and_gaps_are_kept(tmp_path, name):
    result = replay(write(tmp_path / name, [kernel(400, 200), kernel(0, 100), kernel(50, 20, stream=3)]))
    assert result.step_time_s == approx(600e-6)
    assert result.breakdown_s["forward"] == approx(300e-6)
    assert any("1 of 2 ranks have no profile" in warning for warning in result.warnings)


def test_a_path_alone_is_relative_to_the_scenario(tmp_path):
    write(tmp_path / "rank.json", [kernel(0, 100)])
    (tmp_path / "job.yaml").write_text("cluster: {gpu: h100-sxm, nodes: 1}\nreplay: rank.json\n")
    assert dessim.simulate(dessim.load(tmp_path / "job.yaml")).step_time_s == approx(100e-6)


def test_a_gap_behind_a_collective_becomes_a_wait(tmp_path):
    path = write(tmp_path / "a.json", [kernel(0, 100), kernel(100, 1000, ALL_REDUCE, 20), kernel(1105, 100)])
    assert step_us(path) == approx(1205)
    assert step_us(path, faults=HALF_NIC) == approx(2205)


def test_a_late_launch_is_a_gap_that_hides_a_slower_collective(tmp_path):
    kernels = [kernel(0, 100), kernel(100, 1000, ALL_REDUCE, 20), kernel(1510, 100, correlation=3), launch(1500, 3)]
    path = write(tmp_path / "a.json", [*kernels, event("cuda_runtime", "cudaStreamWaitEvent", 1490, 1)])
    assert step_us(path, faults=[{"nic": 0, "bandwidth": "80%"}]) == approx(1610)
    assert step_us(path, faults=HALF_NIC) == approx(100 + 2000 + 100)


def test_a_sync_event_gives_a_wait_that_timing_hides(tmp_path):
    kernels = [kernel(0, 1500, correlation=1), kernel(0, 1000, ALL_REDUCE, 20, correlation=2)]
    kernels.append(kernel(1500, 300, correlation=5))
    awaited = {"wait_on_stream": 20, "wait_on_cuda_event_record_corr_id": 3}
    wait = event("cuda_sync", "Stream Wait Event", 0, 1, stream=7, correlation=4, **awaited)
    assert step_us(write(tmp_path / "a.json", kernels), faults=HALF_NIC) == approx(2000)
    assert step_us(write(tmp_path / "b.json", [*kernels, wait]), faults=HALF_NIC) == approx(2300)


def test_a_recorded_size_sets_the_time(tmp_path):
    path = write(tmp_path / "a.json", [kernel(0, 9999, ALL_REDUCE, **sized("allreduce", 10, [0, 1]))])
    assert step_us(path) == approx(1000)  # each of two ranks sends 10 MB at 10 GB/s


@pytest.mark.parametrize("name", [ALL_REDUCE, SEND_RECV, "ncclDevKernel_AllGather_RING_LL()"])
@pytest.mark.parametrize(
    "cluster", [{"nodes": 1}, {"nodes": 4}, {"nodes": 1, "ideal": True}, {"nodes": 4, "ideal": True}]
)
def test_a_collective_without_a_size_lasts_as_recorded(tmp_path, name, cluster):
    path = write(tmp_path / "a.json", [kernel(0, 3000, name)])
    assert step_us(path, {"gpu": "h100-sxm", **cluster}) == approx(3000, rel=1e-3)


@pytest.mark.parametrize("skew", [0, 5_000_000])
def test_waiting_for_a_late_rank_is_not_transfer_time(tmp_path, skew):
    write(tmp_path / "early.json", [kernel(0, 100), kernel(100, 1000, ALL_REDUCE, 20)])
    write(tmp_path / "late.json", [kernel(skew, 900), kernel(skew + 900, 200, ALL_REDUCE, 20)], rank=1)
    assert step_us(tmp_path) == approx(1100)
    assert step_us(tmp_path, faults=HALF_NIC) == approx(900 + 2 * 200)
    assert step_us(tmp_path, faults=[{"gpu": 0, "slowdown": 5}]) == approx(1100)


def test_a_group_repeats_over_the_missing_ranks(tmp_path):
    kernels = [kernel(0, 5, ALL_REDUCE, **sized("allreduce", 10, [0, 2]))]
    path = write(tmp_path / "a.json", kernels, world_size=4)
    cluster = IDEAL | {"gpus_per_node": 2}
    assert step_us(path, cluster) == approx(1000)
    assert step_us(path, cluster, faults=[{"nic": 3, "bandwidth": "50%"}]) == approx(2000)


def test_a_send_meets_its_receive(tmp_path):
    send = kernel(500, 1000, SEND_RECV, 20, **sized("send", 10, [0, 1]), **{"Dst Rank": 1})
    receive = kernel(0, 1500, SEND_RECV, 20, **sized("recv", 10, [0, 1]), **{"Src Rank": 0})
    alone = write(tmp_path / "0.json", [kernel(0, 500), send])
    write(tmp_path / "1.json", [receive, kernel(1500, 100)], rank=1)
    assert step_us(tmp_path, faults=HALF_NIC) == approx(500 + 2000 + 100)
    assert step_us(alone, faults=HALF_NIC) == approx(1500)
    assert any("match none" in warning for warning in replay(alone).warnings)


def test_ranks_that_disagree_keep_their_times(tmp_path):
    write(tmp_path / "0.json", [kernel(0, 100, ALL_REDUCE), kernel(100, 100, ALL_REDUCE)])
    write(tmp_path / "1.json", [kernel(0, 100, ALL_REDUCE)], rank=1)
    assert step_us(tmp_path, faults=HALF_NIC) == approx(200)


def test_a_deepep_notify_does_not_stretch_with_the_network(tmp_path):
    notify = kernel(0, 400, "void deep_ep::internode::notify_dispatch<false, 2>(int const*)")
    dispatch = kernel(400, 1000, "void deep_ep::internode::dispatch<false, 2, false, 8>(int4*)")
    path, cluster = write(tmp_path / "a.json", [notify, dispatch], world_size=16), IDEAL | {"gpus_per_node": 8}
    assert step_us(path, cluster) == approx(1400)
    assert step_us(path, cluster, faults=HALF_NIC) == approx(2400)


def test_runs_of_given_ranks_repeat():
    assert originals_of([0, 1], 5).tolist() == [0, 1, 0, 1, 0]
    assert originals_of([1, 4], 6).tolist() == [1, 1, 1, 1, 4, 4]


def test_a_kernel_belongs_to_the_step_that_launched_it(tmp_path):
    marks = [event("user_annotation", f"ProfilerStep#{4 + index}", 1000 * index, 1000) for index in range(3)]
    kernels = [kernel(1100, 300, correlation=1), launch(900, 1), kernel(1500, 100), kernel(2000, 200)]
    path = write(tmp_path / "a.json", marks + kernels)
    assert [step_us(path, step=step) for step in (4, 5, None)] == approx([300, 100, 200])
    with pytest.raises(dessim.ScenarioError, match="no step 9; it has 4, 5, 6"):
        replay(path, step=9)


WHOLE = json.dumps({"traceEvents": [kernel(0, 100)] * 50}).encode()
BAD = {
    "empty": b"",
    "text": b"step 1: loss 2.5",
    "binary": bytes(range(255, 0, -1)),
    "foreign": b'{"hidden_size": 4096}',
    "cut": WHOLE[:-30],
    "cut gzip": gzip.compress(WHOLE)[:-30],
    "no events": b'{"traceEvents": [1, 2]}',
    "no time": b'{"traceEvents": [{"ph": "X", "cat": "kernel", "tid": 7, "ts": "soon", "dur": 1}]}',
    "deep": b"[" * 100_000,
}


@pytest.mark.parametrize("content", BAD.values(), ids=BAD)
def test_a_bad_file_is_named(tmp_path, content):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(dessim.ScenarioError, match=r"bad\.json"):
        replay(tmp_path / "bad.json")


def test_a_folder_needs_one_file_for_each_rank_that_fits(tmp_path):
    with pytest.raises(dessim.ScenarioError, match="holds no profile"):
        replay(tmp_path)
    write(tmp_path / "a.json", [kernel(0, 1)], rank=5)
    with pytest.raises(dessim.ScenarioError, match="rank 5, but the job has only 2 GPUs"):
        replay(tmp_path)
    write(tmp_path / "b.json", [kernel(0, 1)], rank=5)
    with pytest.raises(dessim.ScenarioError, match="both of rank 5"):
        replay(tmp_path)


def test_a_gzip_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(event_reader, "EXPANDED_BYTES", 1000)
    with pytest.raises(dessim.ScenarioError, match="expands past the limit"):
        replay(write(tmp_path / "a.json.gz", [kernel(0, 100)] * 50))


def test_the_file_is_never_in_memory(tmp_path):
    read_profiles(write(tmp_path / "warm.json", [kernel(0, 1)]))
    path = write(tmp_path / "a.json", [kernel(0, 1), *[event("cpu_op", "aten::mm" * 100, 0, 1)] * 10_000])
    tracemalloc.start()
    read_profiles(path)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < path.stat().st_size / 5
