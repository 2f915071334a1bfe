"""The bundled steps beside PyTorch, eager and compiled. All are bf16 with fp32 master weights."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

WARM_UPS, STEPS = 10, 31
SIZES = {
    "gpt2": {"B": 8, "T": 1024, "V": 50304, "L": 12, "H": 12, "D": 64, "F": 3072},
    "llama": {
        "B": 8,
        "T": 1024,
        "V": 32000,
        "L": 12,
        "KV": 4,
        "G": 3,
        "Pairs": 32,
        "C": 768,
        "F": 2048,
        "chunks": 4,
    },
}

Weights = dict[str, Tensor]
Forward = Callable[[Weights, Tensor], Tensor]
Shapes = dict[str, tuple[int, ...]]


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    grouped = q.size(1) != k.size(1)
    out = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=grouped)
    return out.transpose(1, 2).flatten(2)


def gpt2(size: dict[str, int]) -> tuple[Shapes, Forward]:
    width, hidden = size["H"] * size["D"], size["F"]
    layer: Shapes = {"norm1": (width,), "qkv": (3 * width, width), "mix": (width, width)}
    layer |= {"norm2": (width,), "up": (hidden, width), "down": (width, hidden)}
    shapes = {f"{index}.{name}": layer[name] for index in range(size["L"]) for name in layer}
    shapes["norm"] = (width,)
    shapes |= {f"{name}.bias": shape[:1] for name, shape in shapes.items()}
    shapes |= {"table": (size["V"], width), "positions": (size["T"], width)}

    def forward(w: Weights, tokens: Tensor) -> Tensor:
        def norm(name: str, x: Tensor) -> Tensor:
            return functional.layer_norm(x, (width,), w[name], w[name + ".bias"])

        def project(name: str, x: Tensor) -> Tensor:
            return functional.linear(x, w[name], w[name + ".bias"])

        x = functional.embedding(tokens, w["table"]) + w["positions"]
        for at in range(size["L"]):
            qkv = project(f"{at}.qkv", norm(f"{at}.norm1", x)).unflatten(2, (3, size["H"], -1))
            x = x + project(f"{at}.mix", attend(*qkv.permute(2, 0, 3, 1, 4)))
            up = project(f"{at}.up", norm(f"{at}.norm2", x))
            x = x + project(f"{at}.down", functional.gelu(up, approximate="tanh"))
        return functional.linear(norm("norm", x), w["table"])

    return shapes, forward


def llama(size: dict[str, int]) -> tuple[Shapes, Forward]:
    width, hidden, pairs = size["C"], size["F"], size["Pairs"]
    heads = [size["KV"] * size["G"], size["KV"], size["KV"]]
    layer: Shapes = {
        "norm1": (width,),
        "qkv": (sum(heads) * 2 * pairs, width),
        "mix": (width, heads[0] * 2 * pairs),
    }
    layer |= {"norm2": (width,), "gate_up": (2 * hidden, width), "down": (width, hidden)}
    shapes = {f"{index}.{name}": layer[name] for index in range(size["L"]) for name in layer}
    shapes |= {"norm": (width,), "table": (size["V"], width), "head": (size["V"], width)}
    angles = torch.arange(size["T"])[:, None] * 10000 ** (-torch.arange(pairs) / pairs)
    cosines, sines = angles.cos(), angles.sin()

    def turn(x: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return torch.cat(
            [first * cosines - second * sines, second * cosines + first * sines], -1
        ).type_as(x)

    def forward(w: Weights, tokens: Tensor) -> Tensor:
        def project_normed(norm: str, name: str, x: Tensor) -> Tensor:
            return functional.linear(functional.rms_norm(x, (width,), w[norm], 1e-5), w[name])

        x = functional.embedding(tokens, w["table"])
        for at in range(size["L"]):
            qkv = project_normed(f"{at}.norm1", f"{at}.qkv", x).unflatten(2, (sum(heads), -1))
            q, k, v = qkv.transpose(1, 2).split(heads, 1)
            x = x + functional.linear(attend(turn(q), turn(k), v), w[f"{at}.mix"])
            gate, up = project_normed(f"{at}.norm2", f"{at}.gate_up", x).chunk(2, -1)
            x = x + functional.linear(functional.silu(gate) * up, w[f"{at}.down"])
        return project_normed("norm", "head", x)

    return shapes, forward


def time_pytorch(target: str, compiled: bool, device: str = "cuda") -> float:
    size = SIZES[target]
    with torch.device(device):
        shapes, forward = {"gpt2": gpt2, "llama": llama}[target](size)
        weights = {
            name: 0.02 * torch.randn(shape)
            if len(shape) > 1
            else torch.full(shape, float("bias" not in name))
            for name, shape in shapes.items()
        }
        tokens, labels = torch.randint(size["V"], (2, size["B"], size["T"]))
    parameters = [weight.requires_grad_() for weight in weights.values()]
    groups = [
        {"params": [each for each in parameters if each.dim() == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.01), (1, 0))
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)

    def loss_of() -> Tensor:
        with torch.autocast(device, torch.bfloat16):
            return functional.cross_entropy(
                forward(weights, tokens).flatten(0, 1), labels.flatten()
            )

    run = torch.compile(loss_of) if compiled else loss_of
    times = []
    for _ in range(WARM_UPS + STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = run()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimizer.step()
        loss.item()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[WARM_UPS:])


def main(program: str) -> None:
    if not torch.cuda.is_available():
        sys.exit("this PyTorch cannot use the GPU; install a CUDA build of it into .venv")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, median of {STEPS} steps")
    for target, size in SIZES.items():
        words = [f"{name}={value}" for name, value in size.items()]
        own = float(subprocess.check_output([program, target, str(WARM_UPS), str(STEPS), *words]))
        eager, compiled = time_pytorch(target, False), time_pytorch(target, True)
        torch.cuda.empty_cache()
        print(f"{target} {' '.join(words)}")
        print(f"  twinstep {own:.1f} ms, eager {eager:.1f} ms, torch.compile {compiled:.1f} ms")


if __name__ == "__main__":
    main(sys.argv[1])
