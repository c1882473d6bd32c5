"""Logs are written here from simulated clusters or from closed forms, so the right answer is known."""

import pytest
import yaml
from pytest import approx

import dessim
from dessim import cli
from dessim.nccl.inference import gpu_named
from dessim.nccl.log import read_log
from dessim.scenarios.units import parse_rate

pytestmark = pytest.mark.filterwarnings("always")

SIZES = [4**power for power in range(5, 17)]
COLUMNS = "#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong\n"
FOOTER = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 1.5\n"


def header(program, nodes, per_node, device="NVIDIA H100 80GB HBM3"):
    devices = "".join(
        f"#  Rank {rank:2} Group  0 Pid 77 on node{rank // per_node} device {rank % per_node} [0000:1b:00] {device}\n"
        for rank in range(nodes * per_node)
    )
    return f"# Collective test starting: {program}_perf\n# nThread 1 nGpus 1\n# Using devices\n{devices}{COLUMNS}"


def line_time_s(size):
    return 1e-4 + size / 2e10


def rows(program, ranks, time_s=line_time_s, sizes=SIZES):
    factor = {"all_reduce": 2 * (ranks - 1) / ranks, "sendrecv": 1}.get(program, (ranks - 1) / ranks)
    shares = 1 if program in ("all_reduce", "sendrecv") else ranks
    redop, text = "none" if program in ("all_gather", "alltoall") else "sum", ""
    for size in sizes:
        taken_s = time_s(size)
        result = f"{taken_s * 1e6:9.2f} {size / taken_s / 1e9:7.2f} {factor * size / taken_s / 1e9:7.2f}  0"
        text += f"{size:12} {size // 4 // shares:12}  float  {redop}  -1 {result} {result}\n"
    return text


def log(program, nodes, per_node, **options):
    return header(program, nodes, per_node) + rows(program, nodes * per_node, **options) + FOOTER


def simulated_s(cluster, op, ranks, size):
    tasks = [{"name": "c", op: f"{size} B", "gpus": f"0-{ranks - 1}"}]
    return dessim.simulate(dessim.load({"cluster": cluster, "tasks": tasks})).step_time_s


@pytest.fixture
def calibrate(tmp_path, capsys):
    def run(text, *flags, status=0):
        (tmp_path / "run.log").write_text(text)
        assert cli.run(["calibrate", str(tmp_path / "run.log"), *flags]) == status
        out, err = capsys.readouterr()
        assert status == 0 or (not out and "run.log" in err)
        return yaml.safe_load(out)["cluster"] if out else None, err

    return run


def test_a_known_cluster_is_recovered_and_predicts_another_size(calibrate):
    truth = {"gpu": "h100-sxm", "nodes": 4, "nvlink": {"bandwidth": "300 GB/s"}, "nic": {"bandwidth": "100 Gb/s"}}
    truth["constants"] = {"nic_hop_s": 6e-5}
    text = "".join(
        log(op, nodes, 8, time_s=lambda size, op=op, nodes=nodes: simulated_s(truth, op, 8 * nodes, size))
        for op, nodes in (("all_gather", 1), ("all_reduce", 4))
    )
    cluster, err = calibrate(text)
    assert [cluster[key] for key in ("gpu", "nodes", "gpus_per_node")] == ["h100-sxm", 4, 8]
    assert parse_rate(cluster["nvlink"]["bandwidth"]) == approx(300e9, rel=0.02)
    assert parse_rate(cluster["nic"]["bandwidth"]) == approx(12.5e9, rel=0.02)
    assert cluster["constants"] == approx(truth["constants"], rel=0.05)
    unseen = "reduce_scatter", 24, 10**8
    assert simulated_s(cluster, *unseen) == approx(simulated_s(truth, *unseen), rel=0.02)
    assert "all_reduce on 32 GPUs in 4 nodes" in err
    assert "warning" not in err


@pytest.mark.parametrize(
    ("nodes", "sizes", "fitted"),
    [(1, SIZES[-1:], {"nvlink"}), (2, SIZES[-1:], {"nic"}), (2, SIZES[:3], {"constants"})],
)
def test_only_what_the_rows_constrain_is_fitted(calibrate, nodes, sizes, fitted):
    cluster, _ = calibrate(log("all_reduce", nodes, 8, sizes=sizes))
    assert cluster.keys() - {"gpu", "nodes", "gpus_per_node"} == fitted
    assert simulated_s(cluster, "all_reduce", 8 * nodes, sizes[-1]) == approx(line_time_s(sizes[-1]), rel=0.03)


@pytest.mark.parametrize("prefix", ["", "0: ", "[1,0]<stdout>:", "2025-01-02T03:04:05Z [launcher] "])
@pytest.mark.parametrize(
    "row",
    [
        "1000000 250000 float sum -1 50.00 20.00 35.00 0 51.00 19.61 34.31 0",
        "1000000 250000 float sum 50 20.00 35.00 2e-07 51 19.61 34.31 2e-07",
        "1000000 31250 float 50.00 20.00 35.00 0e+00 51.00 19.61 34.31 0e+00",
        "1000000 250000 float sum -1 50.00 20.00 35.00 N/A 51.00 19.61 34.31 N/A 2025-01-02 03:04:05",
        "1000000 250000 float sum -1node0:77:77 [0] NCCL INFO Launch mode Parallel\n 50.00 20.00 35.00 0",
    ],
)
def test_column_layouts_and_prefixes(tmp_path, prefix, row):
    (tmp_path / "a.log").write_text("".join(f"{prefix}{line}\n" for line in row.split("\n")))
    [run] = read_log(str(tmp_path / "a.log"))
    [read] = run.rows
    assert (read.size_bytes, read.time_s, read.busbw_gbps) == (10**6, approx(50e-6), 35)


@pytest.mark.parametrize(
    ("program", "ranks", "flags", "shape"),
    [
        ("all_reduce", 32, [], (4, 8)),
        ("all_reduce", 4, [], (1, 4)),
        ("all_reduce", 16, ["--nodes", "4"], (4, 4)),
        ("reduce_scatter", 16, ["--gpus-per-node", "2"], (8, 2)),
        ("alltoall", 16, ["--op", "all_to_all"], (2, 8)),
        ("sendrecv", 2, ["--op", "sendrecv", "--nodes", "2", "--gpus-per-node", "1"], (2, 1)),
    ],
)
def test_bare_rows_give_the_ranks(calibrate, program, ranks, flags, shape):
    cluster, err = calibrate(rows(program, ranks), "--gpu", "h200", *flags)
    assert (cluster["gpu"], cluster["nodes"], cluster["gpus_per_node"]) == ("h200", *shape)
    assert f"{program} on {ranks} GPUs" in err


def test_a_run_cut_short_keeps_its_whole_rows(calibrate):
    cluster, err = calibrate(header("all_reduce", 2, 4) + rows("all_reduce", 8)[:-35])
    assert cluster["nodes"] == 2
    assert f"cut short after {len(SIZES) - 1} rows" in err


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("", [], "no output of nccl-tests"),
        ('{"hidden_size": 4096}', [], "no output of nccl-tests"),
        (header("all_reduce", 1, 8) + "1024 256 float sum -1 10", [], "ends before"),
        (log("broadcast", 1, 8), [], "no test to fit"),
        (log("all_reduce", 1, 1), [], "one GPU"),
        (rows("all_gather", 8), [], "--op"),
        (rows("all_reduce", 8), ["--op", "alltoall"], "not those of alltoall"),
        (rows("all_reduce", 1024), [], "--nodes"),
        (rows("all_reduce", 16), ["--nodes", "4", "--gpus-per-node", "8"], "fit 16 ranks"),
        (header("all_reduce", 1, 8, "Tesla T4") + rows("all_reduce", 8), [], "--gpu"),
        (log("all_reduce", 1, 8) + log("all_reduce", 1, 8).replace("H100", "H200"), [], "one cluster at a time"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_refusals_name_the_file_and_the_cause(calibrate, text, flags, cause):
    assert cause in calibrate(text, *flags, status=2)[1]


@pytest.mark.parametrize(
    ("device", "preset"),
    [
        ("NVIDIA A100-SXM4-40GB", "a100-sxm-40gb"),
        ("NVIDIA A100-SXM4-80GB", "a100-sxm-80gb"),
        ("NVIDIA H20", "h20"),
        ("NVIDIA GB200", "gb200"),
        ("AMD Instinct MI300X", "mi300x"),
        ("NVIDIA GH200 480GB", None),
    ],
)
def test_device_names(device, preset):
    assert gpu_named(device) == preset
