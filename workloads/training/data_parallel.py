"""Keep the replicas of a rank's weights in step: gradient reduction, and under ZeRO the parameter gather.

Gradients are reduce-scattered within a shard group, then each shard is all-reduced with its copies once a step. ZeRO 0
has shard groups of one, and plain ZeRO has no copies; HSDP and DualPipe have both.
"""

from collections.abc import Iterator, Mapping

from dessim.sim.program import Allocation
from dessim.topology.collective import Group
from dessim.workloads.precision import Formats
from dessim.workloads.schedules.actions import Action
from dessim.workloads.steps import Exchange, Launch, Mark, Step, Wait
from dessim.workloads.training.blueprint import Blueprint
from dessim.workloads.training.buckets import Bucket, fill_buckets, scaled, total_bytes
from dessim.workloads.training.traffic import Cargo, Traffic

SHARDS_GRADIENTS, SHARDS_WEIGHTS = 2, 3  # the ZeRO stages from which they are sharded


class DataParallel:
    def __init__(self, blueprint: Blueprint, rank: int, closing_order: list[int]) -> None:
        """`closing_order` lists the rank's stages in the order in which their gradients become complete."""
        self.blueprint, self.zero, self.overlap = blueprint, blueprint.parallel.zero, blueprint.training.overlap.dp
        stages = {number: blueprint.stages[number] for number in sorted(closing_order)}
        formats = Formats(blueprint.training.precision, blueprint.cost.gpu)
        self._used = fill_buckets(stages, blueprint.replicas.shards, formats)
        self.buckets = list(dict.fromkeys(each for units in self._used.values() for unit in units for each in unit))
        self._last_user = {
            bucket: (stage, index)
            for stage in closing_order
            for index, buckets in reversed(list(enumerate(self._used[stage])))
            for bucket in buckets
        }
        self.groups: dict[str, Group] = {
            family: blueprint.replicas.within(rank, family) for family in blueprint.replicas.shards
        }
        self._stream_of = {bucket: self._join_copies(bucket, rank) for bucket in self.buckets}

    def resident(self) -> Iterator[Allocation]:
        for bucket in self.buckets:
            yield from scaled(bucket.weights, 1 / bucket.shards if self.zero >= SHARDS_WEIGHTS else 1)
            yield from scaled(bucket.gradients, self.gradient_share(bucket))

    def gradient_share(self, bucket: Bucket) -> float:
        """How much of a bucket's gradients a GPU keeps between microbatches."""
        return 1 / bucket.shards if self.zero >= SHARDS_GRADIENTS else 1

    def open_step(self) -> list[Step]:
        """Overlapped, the gather of the weights that the last step updated runs beside the first forward pass."""
        return list(self._gather_updated()) if self.overlap else []

    def surround(self, traffic: Traffic, action: Action, opens: bool, closes: bool) -> None:
        """Add an action's gathers and reductions. It `opens` or `closes` its stage's work for the step."""
        if self.zero >= SHARDS_WEIGHTS and action.kind != "W":  # a weight's gradient does not need the weight
            self._gather_layers(traffic, action.stage)
        if self.zero >= SHARDS_GRADIENTS and action.kind in "BW":
            self._scatter_layers(traffic, action.stage)
        for index, buckets in enumerate(self._used[action.stage] if self.overlap else []):
            for bucket in buckets:
                if opens and self.zero < SHARDS_WEIGHTS and bucket.shards > 1:
                    traffic.before[index].append(Wait(("weights", bucket)))
                if closes and self._last_user[bucket] == (action.stage, index):
                    traffic.after[index] += self._complete(bucket)

    def before_update(self) -> Iterator[Step]:
        if not self.overlap:
            for bucket in reversed(self.buckets):
                yield from self._complete(bucket)
        for bucket in self.buckets:
            yield from (Wait(("gradients", bucket)), Wait(("copies", bucket)))

    def after_update(self) -> Iterator[Step]:
        if not self.overlap and self.zero < SHARDS_WEIGHTS:
            yield from self._gather_updated()
            yield from (Wait(("weights", bucket)) for bucket in self.buckets if bucket.shards > 1)

    def _join_copies(self, bucket: Bucket, rank: int) -> str:
        """Join the group of a bucket's copies, and name its stream.

        Mirror ranks complete their two stages in opposite orders, so each such stage has a stream of its own. A tied
        weight is summed over pipeline ranks in the update.
        """
        holders = (rank,) if bucket.tied_as else tuple(self.blueprint.messages.holders(bucket.stage))
        stream = f"{bucket.family} replicas" + (f" of stage {bucket.stage}" if len(holders) > 1 else "")
        self.groups[stream] = self.blueprint.replicas.across(holders, bucket.family, stream)
        return stream

    def _gather_updated(self) -> Iterator[Step]:
        for bucket in self.buckets:
            if bucket.shards > 1 and self.zero < SHARDS_WEIGHTS:
                yield from (Mark(layer=bucket.layer), _gather(bucket))

    def _gather_layers(self, traffic: Traffic, stage: int) -> None:
        cargoes = {
            index: Cargo(layer, [*map(_gather, buckets)], [held for each in buckets for held in each.weights])
            for index, (layer, buckets) in self._sharded(stage).items()
        }
        traffic.fetch(cargoes, self.overlap)
        for index, cargo in cargoes.items():
            traffic.after[index] += cargo.frees

    def _scatter_layers(self, traffic: Traffic, stage: int) -> None:
        cargoes = {
            index: Cargo(layer, [*map(_scatter, buckets)], [held for each in buckets for held in each.gradients])
            for index, (layer, buckets) in self._sharded(stage).items()
        }
        for index, cargo in cargoes.items():
            traffic.before[index] += cargo.memory
        traffic.send(cargoes, self.overlap)

    def _sharded(self, stage: int) -> Mapping[int, tuple[str, list[Bucket]]]:
        """The name and sharded buckets of each unit that has any."""
        units = self.blueprint.stages[stage].units
        sharded = ([bucket for bucket in buckets if bucket.shards > 1] for buckets in self._used[stage])
        return {index: (units[index].name, buckets) for index, buckets in enumerate(sharded) if buckets}

    def _complete(self, bucket: Bucket) -> Iterator[Step]:
        """The reductions that a bucket needs once a step."""
        yield Mark(layer=bucket.layer)
        if bucket.shards > 1 and self.zero < SHARDS_GRADIENTS:
            yield _scatter(bucket)
        stream = self._stream_of[bucket]
        if self.groups[stream].ranks > 1:
            reduce = Exchange("gradients", "all_reduce", stream, total_bytes(bucket.gradients) / bucket.shards)
            yield Launch(("copies", bucket), reduce, after=("gradients", bucket))


def _gather(bucket: Bucket) -> Launch:
    return Launch(("weights", bucket), Exchange("weights", "all_gather", bucket.family, total_bytes(bucket.weights)))


def _scatter(bucket: Bucket) -> Launch:
    exchange = Exchange("gradients", "reduce_scatter", bucket.family, total_bytes(bucket.gradients))
    return Launch(("gradients", bucket), exchange)
