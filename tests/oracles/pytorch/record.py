"""Writes digests.inc: what PyTorch gives, in fp64, for the functions of pytorch_test.cpp."""

import math
from pathlib import Path

import torch
from torch.nn import functional as F

torch.set_default_dtype(torch.float64)


def wave(key, *shape):
    i = torch.arange(math.prod(shape), dtype=torch.float64)
    return torch.sin(0.7 * i * (i % 5 + 1) + key).reshape(shape)


def digest(tensor):
    return float((tensor.detach() * wave(0.5, *tensor.shape)).sum())


def turns(length, pairs, base):
    angles = torch.arange(length)[:, None] * base ** (-torch.arange(pairs) / pairs)
    return torch.polar(torch.ones_like(angles), angles)


class Inputs:
    def __init__(self):
        self.leaves = {}

    def __call__(self, key, *shape):
        return self.leaves.setdefault(key, (1.5 * wave(key, *shape)).requires_grad_())

    def unit(self, key, *shape):
        return 0.5 + 0.3 * self(key, *shape)

    def below(self, key, count, *shape):
        return ((3 * torch.arange(math.prod(shape)) + key) % count).reshape(shape)


FUNCTIONS = {
    "log1p_expm1": lambda i: torch.log1p(i.unit(1, 3, 4)) * torch.expm1(i(2, 4)),
    "rounding": lambda i: (x := 3 * i(1, 9)).floor() * x + x.round(),
    "clamp": lambda i: (
        i(1, 3, 4).clamp(i(2, 4) - 0.5, i(3, 3, 1) + 0.5)
        + i(4, 4).clamp_min(0.1) * i(5, 4).clamp_max(0.2)
    ),
    "logic": lambda i: torch.where((((x := i(1, 12)) > 0) & ~(x > 1)) | (x < -1), x, 2 * x),
    "triangles": lambda i: i(1, 2, 3, 4).tril(1) + i(2, 3, 4).triu(-1),
    "activations": lambda i: (
        F.leaky_relu(i(1, 9), 0.2) + F.softplus(4 * i(2, 9)) + F.logsigmoid(4 * i(3, 9))
    ),
    "normalize": lambda i: (
        F.normalize(i(1, 3, 4) * torch.arange(3)[:, None], eps=0.5) + i(2, 2, 4).norm(dim=0)
    ),
    "cumsum": lambda i: i(1, 2, 5, 3).cumsum(1),
    "var": lambda i: i(1, 2, 5, 3).var((0, 1)),
    "topk": lambda i: (t := i(1, 2, 7, 3).topk(3, 1)).values * t.indices,
    "extremes": lambda i: i(1, 4, 5).min(0).values * i(2, 5, 3).argmax(-1),
    "gather": lambda i: i(1, 4, 5, 3).gather(1, i.below(2, 5, 3, 7, 2)),
    "index_select": lambda i: i(1, 4, 5, 3).index_select(-2, i.below(2, 5, 7)),
    "scatter_add": lambda i: i(1, 4, 5).scatter_add(1, i.below(2, 5, 3, 7), i(3, 3, 7)),
    "scatter": lambda i: i(1, 3, 5).scatter(1, i.below(2, 5, 3, 2), i(3, 3, 2)),
    "index_add": lambda i: i(1, 4, 3).index_add(0, i.below(2, 4, 6), i(3, 6, 3)),
    "one_hot": lambda i: i(1, 4, 5) * F.one_hot(i.below(2, 5, 4), 5),
    "bucketize": lambda i: (
        i(1, 9) * torch.bucketize(torch.arange(9), 2 * torch.arange(4), right=True)
        + torch.bucketize(torch.arange(9), 3 * torch.arange(3))
    ),
    "cat": lambda i: torch.cat([i(1, 2, 3), i(2, 2, 0), i(3, 2, 1), i(4, 2, 2)], -1),
    "stack": lambda i: torch.stack([i(1, 2, 3), i(2, 2, 3)], 1),
    "split": lambda i: (p := i(1, 2, 6).split([1, 3, 2], 1))[0] * i(2, 2, 8).chunk(3, 1)[2] + p[2],
    "pad": lambda i: F.pad(i(1, 2, 3, 2), (1, 2, 0, 1), value=0.5) * F.pad(i(2, 4, 3), (2, 0)),
    "flip_repeat": lambda i: i(1, 3, 4).flip(1).repeat_interleave(2, 0),
    "empty": lambda i: (
        i(1, 3, 0) @ i(2, 0, 2) + i(3, 0, 2).sum(0) + i(4, 2) + i(5, 0, 3).softmax(-1).sum()
    ),
    "conv1d": lambda i: F.conv1d(i(1, 2, 4, 9), i(2, 6, 2, 3), i(3, 6), 2, 2, 2, 2),
    "conv2d": lambda i: F.conv2d(i(1, 2, 3, 6, 5), i(2, 4, 3, 3, 2), i(3, 4), (2, 1), (1, 0)),
    "max_pool": lambda i: (
        F.max_pool2d(i(1, 2, 2, 6, 5), (3, 2), 2, 1) + F.max_pool1d(i(2, 1, 2, 7), 2).sum()
    ),
    "max_pool_ties": lambda i: F.max_pool2d((x := i(1, 1, 2, 6, 6)) - x.detach(), 3),
    "avg_pool": lambda i: (
        F.avg_pool2d(i(1, 2, 2, 6, 5), 3, 2, 1) + F.avg_pool1d(i(2, 1, 2, 7), 2).sum()
    ),
    "group_norm": lambda i: F.group_norm(i(1, 2, 6, 3, 2), 3, i(2, 6), i(3, 6)),
    "batch_norm": lambda i: F.batch_norm(i(1, 3, 4, 2), None, None, i(2, 4), i(3, 4), True),
    "attention_grouped": lambda i: F.scaled_dot_product_attention(
        i(1, 2, 4, 3, 5), i(2, 2, 2, 6, 5), i(3, 2, 2, 6, 2), is_causal=True, enable_gqa=True
    ),
    "attention_biased": lambda i: F.scaled_dot_product_attention(
        i(1, 2, 3, 5), i(2, 2, 4, 5), i(3, 2, 4, 2), i(4, 3, 4), scale=0.3
    ),
    "attention_hidden_rows": lambda i: F.scaled_dot_product_attention(
        i(1, 1, 6, 2), i(2, 1, 4, 2), i(3, 1, 4, 2), torch.ones(6, 4).bool().tril(-2)
    ),
    "attention_windowed": lambda i: (
        (0.7 * (i(1, 6, 4) @ i(2, 6, 4).T / 2 / 0.7).tanh())
        .masked_fill(~torch.ones(6, 6).bool().tril(1).triu(-2), -torch.inf)
        .softmax(-1)
        @ i(3, 6, 2)
    ),
    "rope_interleaved": lambda i: torch.view_as_real(
        torch.view_as_complex(i(1, 2, 5, 6).view(2, 5, 3, 2)) * turns(5, 3, 100)
    ).flatten(-2),
    "rope_halves": lambda i: torch.cat(
        [(z := torch.complex(*i(1, 5, 6).chunk(2, -1)) * turns(5, 3, 10000)).real, z.imag], -1
    ),
    "cross_entropy_weighted": lambda i: F.cross_entropy(
        i(1, 6, 5, 2),
        i.below(2, 5, 6, 2),
        i.unit(3, 5).detach(),
        ignore_index=3,
        label_smoothing=0.2,
    ),
    "cross_entropy_smoothed": lambda i: F.cross_entropy(
        i(1, 6, 5), i.below(2, 5, 6), label_smoothing=0.1, reduction="none"
    ),
    "nll_loss": lambda i: F.nll_loss(i(1, 6, 5), i.below(2, 5, 6), i.unit(3, 5).detach()),
    "distances": lambda i: (
        F.mse_loss(i(1, 3, 4), i(2, 3, 4)) * F.l1_loss(i(3, 5), i(4, 5), reduction="sum")
    ),
    "binary_cross_entropy": lambda i: F.binary_cross_entropy(
        i.unit(1, 3, 4), i.unit(2, 3, 4), i.unit(3, 4).detach()
    ),
    "binary_with_logits": lambda i: F.binary_cross_entropy_with_logits(
        i(1, 3, 4), i.unit(2, 3, 4), reduction="none", pos_weight=3 * i.unit(3, 4).detach()
    ),
    "kl_div": lambda i: (
        F.kl_div(i(1, 3, 4), i.unit(2, 3, 4), reduction="batchmean")
        * F.kl_div(i(3, 5), i(4, 5), reduction="sum", log_target=True)
    ),
}

OPTIMIZERS = {
    "adam_amsgrad": (
        lambda w, b: torch.optim.Adam(
            [w, b], 0.125, (0.75, 0.5), 0.0625, 0.25, True, maximize=True
        ),
        len,
    ),
    "sgd_maximize": (
        lambda w, b: torch.optim.SGD(
            [{"params": [w]}, {"params": [b], "weight_decay": 0}],
            0.125,
            0.5,
            0,
            0.25,
            maximize=True,
        ),
        len,
    ),
    "groups": (
        lambda w, b: torch.optim.AdamW(
            [{"params": [w]}, {"params": [b], "lr": 0.25, "weight_decay": 0}],
            0.125,
            (0.5, 0.75),
            0.0625,
            0.25,
        ),
        len,
    ),
    "clip_norm": (
        lambda w, b: torch.optim.SGD([w, b], 0.125),
        lambda p: torch.nn.utils.clip_grad_norm_(p, 0.5),
    ),
    "clip_value": (
        lambda w, b: torch.optim.SGD([w, b], 0.125),
        lambda p: torch.nn.utils.clip_grad_value_(p, 0.5),
    ),
}


def differentiate(function):
    inputs = Inputs()
    result = function(inputs)
    result.backward(wave(0, *result.shape) + 0.25)
    leaves = [leaf for _, leaf in sorted(inputs.leaves.items())]
    return [digest(result), *(0 if leaf.grad is None else digest(leaf.grad) for leaf in leaves)]


def train(make, clip):
    inputs = Inputs()
    w, b = inputs(1, 2, 3), inputs(2, 3)
    optimizer = make(w, b)
    for _ in range(3):
        optimizer.zero_grad()
        (w * b).sin().sum().backward()
        clip([w, b])
        optimizer.step()
    return [digest(w), digest(b)]


def running_statistics():
    x, mean, variance = 1.5 * wave(1, 3, 4, 2), 1.5 * wave(2, 4), (1.5 * wave(3, 4)).abs()
    evaluated = F.batch_norm(x, mean, variance)
    F.batch_norm(x, mean, variance, training=True, momentum=0.25)
    return [digest(evaluated), digest(mean), digest(variance)]


digests = {name: differentiate(function) for name, function in FUNCTIONS.items()}
digests |= {name: train(*pair) for name, pair in OPTIMIZERS.items()}
digests["running_statistics"] = running_statistics()
lines = [f"// Written by record.py, with PyTorch {torch.__version__.split('+')[0]}."]
lines += [f'{{"{name}", {{{", ".join(map(repr, each))}}}}},' for name, each in digests.items()]
(Path(__file__).parent / "digests.inc").write_text("\n".join(lines) + "\n")
