"""Times the oracle beside PyTorch eager: fp64 forward and backward, one thread each."""

import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

ROUNDS = 9
SECONDS_PER_ROUND = 0.3


class Tensors:
    """Makes each tensor once, with the values that oracle.cpp gives it."""

    def __init__(self) -> None:
        self.leaves: dict[str, Tensor] = {}

    def get(self, name: str, *shape: int, requires_grad: bool = True) -> Tensor:
        if name not in self.leaves:
            i = torch.arange(math.prod(shape), dtype=torch.float64)
            values = 0.3 * torch.sin(0.7 * i * (i % 5 + 1) + len(name))
            self.leaves[name] = values.reshape(shape).requires_grad_(requires_grad)
        return self.leaves[name]

    def dense(self, name: str, inputs: int, outputs: int) -> Callable[[Tensor], Tensor]:
        weight, bias = (
            self.get(f"{name}.weight", outputs, inputs),
            self.get(f"{name}.bias", outputs),
        )
        return lambda x: functional.linear(x, weight, bias)

    def norm(self, name: str, width: int) -> Callable[[Tensor], Tensor]:
        weight, bias = self.get(f"{name}.weight", width), self.get(f"{name}.bias", width)
        return lambda x: functional.layer_norm(x, (width,), weight, bias)


def mlp(tensors: Tensors, batch: int, width: int, hidden: int) -> Callable[[], Tensor]:
    x = tensors.get("x", batch, width, requires_grad=False)
    labels = torch.arange(batch) % 10
    up, down = tensors.dense("up", width, hidden), tensors.dense("down", hidden, 10)
    norm = tensors.norm("norm", hidden)
    return lambda: functional.cross_entropy(down(norm(functional.gelu(up(x)))), labels)


def block(tensors: Tensors) -> Callable[[], Tensor]:
    batch, length, heads, size, width = 2, 16, 4, 8, 32
    x = tensors.get("x", batch, length, width)
    norm1, norm2 = tensors.norm("norm1", width), tensors.norm("norm2", width)
    qkv, out = tensors.dense("qkv", width, 3 * width), tensors.dense("out", width, width)
    up, down = tensors.dense("up", width, 4 * width), tensors.dense("down", 4 * width, width)

    def forward() -> Tensor:
        q, k, v = qkv(norm1(x)).view(batch, length, 3, heads, size).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        y = x + out(attended.transpose(1, 2).reshape(batch, length, width))
        return (y + down(functional.gelu(up(norm2(y)), approximate="tanh"))).square().mean()

    return forward


def time_pytorch(forward: Callable[[], Tensor], leaves: list[Tensor]) -> tuple[float, float]:
    """CPU seconds for one step, and the sum of squares of its results."""
    start, steps = time.process_time(), 0
    while time.process_time() - start < SECONDS_PER_ROUND:
        loss = forward()
        gradients = torch.autograd.grad(loss, leaves)
        steps += 1
    seconds = (time.process_time() - start) / steps
    return seconds, sum(float(t.detach().square().sum()) for t in (loss, *gradients))


def time_oracle(program: str, name: str) -> tuple[float, float]:
    flags = [f"filter=/{name}$", "format=json", f"min_time={SECONDS_PER_ROUND}"]
    output = subprocess.check_output([program, *(f"--benchmark_{flag}" for flag in flags)])
    (result,) = json.loads(output)["benchmarks"]
    return result["cpu_time"] * 1e-9, result["sum_of_squares"]


def main(program: str) -> None:
    torch.set_num_threads(1)
    models: list[tuple[str, str, float, Callable[[Tensors], Callable[[], Tensor]]]] = [
        ("small_mlp", "MLP, batch 8, 32-64-10", 5, lambda t: mlp(t, 8, 32, 64)),
        ("block", "transformer block, B 2, T 16, C 32", 2, block),
        ("large_mlp", "MLP, batch 256, 512-1024-10", 0.7, lambda t: mlp(t, 256, 512, 1024)),
    ]
    print(f"PyTorch {torch.__version__}; median CPU time of {ROUNDS} alternating rounds")
    print(f"{'model':<36}{'twinstep':>12}{'PyTorch':>12}{'speed':>8}{'aim':>6}")
    for name, title, aim, make in models:
        tensors = Tensors()
        forward = make(tensors)
        leaves = [leaf for leaf in tensors.leaves.values() if leaf.requires_grad]
        rounds = [
            (time_oracle(program, name), time_pytorch(forward, leaves)) for _ in range(ROUNDS)
        ]
        (_, our_result), (_, their_result) = rounds[0]
        if not math.isclose(our_result, their_result, rel_tol=1e-9):
            sys.exit(f"{title}: the results differ: {our_result} and {their_result}")
        ours, theirs = (statistics.median(each[side][0] for each in rounds) for side in (0, 1))
        times = f"{ours * 1e6:>9.0f} µs{theirs * 1e6:>9.0f} µs"
        print(f"{title:<36}{times}{theirs / ours:>7.2f}x{aim:>5}x")


if __name__ == "__main__":
    main(sys.argv[1])
