"""Link loads from traffic written out by hand. A NIC moves 50 GB/s each way."""

from pytest import approx

from dessim.topology.cluster import IN, OUT
from dessim.traces.links import busiest, series, totals
from support.handmade import GB, MS, cluster, timeline


def nic(number, direction=OUT):
    return int(cluster(8).tiers["nic"].link(number, direction))


def steps(step, link):
    times_ns, utilization = series(step, link)
    return list(zip((times_ns / MS).tolist(), utilization.tolist(), strict=True))


def two_flows():
    moves = [({0: 1}, 10 * GB, 10, 30), ({0: 2, 1: 1}, 15 * GB, 20, 40), ({0: 2, 1: 1}, 15 * GB, 40, 500)]
    return timeline(100, on=cluster(8), link_classes=[[nic(0), nic(1)], [nic(2, IN)]], moves=moves)


def test_a_series_adds_weighted_rates_and_ends_with_the_step():
    assert steps(two_flows(), nic(1)) == [(0, 0), (10, 0.2), (20, 0.8), (30, 0.6), (100, 0)]
    assert steps(two_flows(), nic(5)) == [(0, 0)]


def test_totals_count_only_the_step():
    assert totals(two_flows()) == approx([10 * GB * 0.02 + 30 * GB * 0.08, 15 * GB * 0.08])


def test_the_busiest_list_one_resource_of_each_class():
    assert busiest(two_flows()) == [
        {"resource": "nic 0", "bytes": 2.6 * GB, "utilization": 0.52, "peak_utilization": 0.8},
        {"resource": "nic 2", "bytes": 1.2 * GB, "utilization": 0.24, "peak_utilization": 0.3},
    ]


def test_only_the_busiest_few_are_listed_by_their_busier_direction():
    link_classes = [[nic(number)] for number in range(5)] + [[nic(0, IN)]]
    moves = [({number: number + 1 for number in range(6)}, GB, 0, 1000)]
    listed = busiest(timeline(1000, on=cluster(8), link_classes=link_classes, moves=moves))
    assert [(usage["resource"], usage["bytes"] / GB) for usage in listed] == [("nic 0", 6), ("nic 4", 5), ("nic 3", 4)]


def test_a_mesh_pools_its_ports():
    mesh = cluster(1, 4, mesh=True)  # three ports of 100 GB/s
    ports = [int(mesh.tiers["nvlink"].link(2, OUT, peer)) for peer in (0, 1, 3)]
    moves = [({0: 1}, 100 * GB, 0, 10), ({1: 1}, 100 * GB, 10, 20)]
    step = timeline(20, on=mesh, link_classes=[ports[:2], ports[2:]], moves=moves)
    assert steps(step, ports[0]) == [(0, 1), (10, 0)]
    assert busiest(step) == [
        {"resource": "nvlink 2", "bytes": 3 * GB, "utilization": 0.5, "peak_utilization": approx(2 / 3)}
    ]


def test_a_step_without_traffic_has_no_busy_links():
    assert busiest(timeline(0)) == []
    assert totals(timeline(5)).tolist() == []


def test_rounding_never_reports_more_than_a_full_link():
    step = timeline(10, on=cluster(8), link_classes=[[nic(0)]], moves=[({0: 700}, 50 * GB // 700 + 1, 0, 10)])
    [usage] = busiest(step)
    assert usage["utilization"] == usage["peak_utilization"] == 1
