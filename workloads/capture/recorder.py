"""Run a module on the meta device, where tensors have shapes but no data, and record its calls."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from math import isqrt
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from dessim.workloads.capture.flow import Flow, Node, Scope
from dessim.workloads.precision import ACTIVATION_BYTES

ATTENTION = "scaled_dot_product_attention"

_LEAST_BATCH = 11
# These mean more whole than as the calls of which PyTorch composes them.
_KEPT_WHOLE = {ATTENTION, "layer_norm", "rms_norm", "dropout"}
# The scenario chooses number formats, and fused kernels read any strides, so these copies are not the model's work.
_COPIES = {"_to_copy", "clone", "_unsafe_view"}
_JOINS = {"cat", "stack", "copy", "dropout"}
_ONLY_SHAPE = ("new_", "empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like")
_LINEAR_ARGUMENTS = {"linear": (0, 1, 2), "addmm": (1, 2, 0), "mm": (0, 1, 2)}  # where input, weight and bias stand

_Weights = tuple[Any, Any]  # of a linear layer: its matrix, and its bias or None


@dataclass(frozen=True)
class _Origin:
    """What a tensor was computed from. With none of these it is a constant, such as a mask."""

    node: Node | None = None
    weights: dict[str, int] = field(default_factory=dict)
    token_ids: bool = False


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    """Batch and sequence are primes that divide no weight's shape, so that each can be told in any product."""

    def __init__(self, module: Any, longest_sequence: int) -> None:
        super().__init__()
        self.module = _without_data(module).train()
        sizes = {size for tensor in self.module.parameters() for size in tensor.shape if size}
        self.seq = next(n for n in (*range(longest_sequence, 2, -1), 2) if n == 2 or _is_distinct(n, sizes))
        self.batch = next(n for n in count(_LEAST_BATCH) if _is_distinct(n, sizes | {self.seq}))
        self.flow = Flow()
        self.parameters = {name: tensor.numel() for name, tensor in self.module.named_parameters()}
        self.uncosted: set[str] = set()  # products that no token takes part in
        self._origins: dict[Any, _Origin] = {}  # by storage, so that a view is the tensor that it shows
        self._scopes: list[Scope] = []
        self._calls = count()
        for name, tensor in self.module.named_parameters():
            self._mark(tensor, _Origin(weights={name: tensor.numel()}))

    def run(self, width: int | None, **keywords: Any) -> None:
        """Call the module on token ids, or on hidden states of this width."""
        for path, module in self.module.named_modules():
            module.register_forward_pre_hook(partial(self._enter, path))
            module.register_forward_hook(self._leave)
        # Inference mode hands over composite functions whole.
        with torch.inference_mode(), torch.device("meta"):
            example = self._example(width)
            with self:
                self.module(example, **keywords)

    def annotate(self, output: Any, weight: Any = None, **arguments: Any) -> None:
        """Tell the call that made `output` what its arguments could not."""
        if node := self._origin(output).node:
            node.arguments |= arguments
            node.weights |= self._origin(weight).weights

    def __torch_dispatch__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = function.overloadpacket.__name__.removesuffix("_")
        given = {each.name: value for each, value in zip(function._schema.arguments, args, strict=False)} | kwargs
        if name == "dropout" and not (given["p"] and given["train"]):
            return args[0]
        if name in ("item", "is_nonzero") and args[0].dtype == torch.bool and not self._origin(args[0]).node:
            # Models look for padding and for packed sequences in this way.
            self.flow.warnings.append("a test of the token ids or their positions was taken to be false")
            return False
        linear = self._as_linear(name, args)
        if not linear and name not in _KEPT_WHOLE:
            with self:
                if (composed := function.decompose(*args, **kwargs)) is not NotImplemented:
                    return composed
        result = self._result(name, given, partial(function, *args, **kwargs))
        if _tensors(result) and not name.startswith(_ONLY_SHAPE) and not function.is_view:
            formula = flop_registry.get(function.overloadpacket)
            flops = formula(*args, **kwargs, out_val=result) if formula and name != ATTENTION else 0
            self._record(name, given, _tensors(result), flops, torch.Tag.pointwise in function.tags, linear)
        return result

    def _record(
        self, name: str, given: dict[str, Any], outputs: list[Any], flops: int, pointwise: bool, linear: _Weights | None
    ) -> None:
        tensors = _tensors(list(given.values()))
        origin = self._merged(tensors)
        if name not in _COPIES and (origin.node or (name == "embedding" and origin.token_ids)):
            node = self._node(name, tensors, outputs, given, flops)
            node.pointwise = pointwise or name in _JOINS
            if linear:
                self._make_linear(node, *linear)
            self.flow.add(node)
            origin = _Origin(node)
        elif flops and origin.weights:
            self.uncosted |= set(origin.weights)
        for output in outputs:
            self._mark(output, origin)

    @staticmethod
    def _result(name: str, given: dict[str, Any], call: Callable[[], Any]) -> Any:
        if name == ATTENTION:
            return given["query"].new_empty(*given["query"].shape[:-1], given["value"].shape[-1])
        return torch.empty_like(given["input"]) if name in _KEPT_WHOLE else call()

    def _example(self, width: int | None) -> Any:
        if width is None:
            ids = torch.empty(self.batch, self.seq, dtype=torch.long)
            self._mark(ids, _Origin(token_ids=True))
            return ids
        dtype = next((tensor.dtype for tensor in self.module.parameters()), None)
        hidden, node = torch.empty(self.batch, self.seq, width, dtype=dtype), Node("input", [], width)
        self.flow.add(node)
        self._mark(hidden, _Origin(node))
        return hidden

    def _node(self, name: str, tensors: list[Any], outputs: list[Any], given: dict[str, Any], flops: int) -> Node:
        read = [(node, tensor) for tensor in tensors if (node := self._origin(tensor).node)]
        activations = [tensor for _, tensor in read]
        constants = [tensor for tensor in tensors if self._origin(tensor) == _Origin()]
        moved: Counter[int] = Counter()
        for tensor in (*activations, *outputs):
            moved += self._per_token(tensor.numel() * ACTIVATION_BYTES)
        return Node(
            name,
            [node for node, _ in read],
            self._width(outputs[0]),
            weights=self._merged(tensors).weights,
            shapes=[tuple(tensor.shape) for tensor in tensors],
            arguments={key: value for key, value in given.items() if isinstance(value, int | float)},
            reads=self._width(activations[0]) if activations else 0,
            flops=self._per_token(flops),
            moved_bytes=moved,
            positional=any(self.seq in tensor.shape for tensor in constants),
            scopes=tuple(self._scopes),
        )

    def _as_linear(self, name: str, args: Sequence[Any]) -> _Weights | None:
        """The weight and bias, if this call multiplies every token by one matrix of parameters."""
        if name not in _LINEAR_ARGUMENTS:
            return None
        padded: list[Any] = [*args, None]
        source, weight, bias = (padded[index] for index in _LINEAR_ARGUMENTS[name])
        on_tokens = self._origin(source).node and source.numel() == self.batch * self.seq * source.shape[-1]
        plain = all(len(self._origin(each).weights) == 1 for each in (weight, bias) if each is not None)
        return (weight, bias) if on_tokens and plain and weight.dim() == 2 else None

    def _make_linear(self, node: Node, weight: Any, bias: Any) -> None:
        node.name, node.arguments = "linear", {"bias": bias is not None}
        node.weights = {name: each.numel() for each in _tensors([weight, bias]) for name in self._origin(each).weights}

    def _per_token(self, amount: int) -> Counter[int]:
        """An amount that shows no factor of the sequence, as a padded one does not, is taken to grow with it."""
        power = next(n for n in count() if not amount or amount % self.seq ** (n + 2))
        return +Counter({power: -(-amount // (self.batch * self.seq ** (power + 1)))})

    def _width(self, tensor: Any) -> int:
        return max(1, int(tensor.numel()) // (self.batch * self.seq))

    def _merged(self, tensors: list[Any]) -> _Origin:
        origins = [self._origin(tensor) for tensor in tensors]
        node = next((origin.node for origin in origins if origin.node), None)
        weights = {name: size for origin in origins for name, size in origin.weights.items()}
        return _Origin(node, weights, any(origin.token_ids for origin in origins))

    def _origin(self, tensor: Any) -> _Origin:
        return _Origin() if tensor is None else self._origins.get(tensor.untyped_storage(), _Origin())

    def _mark(self, tensor: Any, origin: _Origin) -> None:
        self._origins[tensor.untyped_storage()] = origin

    def _enter(self, path: str, *_: object) -> None:
        self._scopes.append(Scope(path, next(self._calls)))

    def _leave(self, *_: object) -> None:
        self._scopes.pop()


def _tensors(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _is_distinct(number: int, sizes: set[int]) -> bool:
    return all(number % divisor for divisor in range(2, isqrt(number) + 1)) and all(size % number for size in sizes)


def _without_data(module: Any) -> Any:
    """A copy on the meta device. The caller's module keeps its weights, mode and hooks."""
    held = [value for each in module.modules() for value in vars(each).values() if isinstance(value, torch.Tensor)]
    stand_ins = {id(tensor): torch.empty_like(tensor, device="meta") for tensor in (*module.buffers(), *held)}
    for tensor in module.parameters():
        stand_ins[id(tensor)] = torch.nn.Parameter(torch.empty_like(tensor, device="meta"), requires_grad=False)
    return copy.deepcopy(module, stand_ins)
