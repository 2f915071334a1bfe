"""Wrong compositions and correct rewrites. Each is a file, and then pairs of old and new text."""

import re
import sys
from pathlib import Path

from edits import edited

GPT2, LLAMA, UPDATE = "gpt2/step.cpp", "llama/step.cpp", "fused/update.cpp"

# The first edit of each is the mistake.
WRONG = {
    "missing_residual_gradient": (GPT2, '"norm2", a.norm2, d_x)', '"norm2", a.norm2, {})'),
    "wrong_saved_activation": (GPT2, '"up", d_pre, a.norm2.y)', '"up", d_pre, a.norm1.y)'),
    "activation_for_its_input": (GPT2, "(d_pre, d_x, a.pre,", "(d_pre, d_x, a.activated,"),
    "statistics_of_another_norm": (
        GPT2,
        '"norm1", a.norm1, d_x)',
        '"norm1", {a.norm1.x, {}, a.norm2.mean, a.norm2.rstd}, d_x)',
    ),
    "buffer_reused_too_early": (
        GPT2,
        'a.attended = c.empty(at + "attended", {rows, width});',
        "a.attended = a.norm1.y;",
    ),
    "tied_gradient_counted_once": (GPT2, 'gemm(c.grad("table"), logits.t(), last.y, 1);', ""),
    "gradient_overwritten": (GPT2, "d_y.t(), x, 1);", "d_y.t(), x);"),
    "mean_over_ignored_labels": (GPT2, "1.0 / sum(labels != ignored_label)", "1.0 / rows"),
    "weight_not_transposed": (
        GPT2,
        'd_x, c.tensor(at + "mix.weight"));',
        'd_x, c.tensor(at + "mix.weight").t());',
    ),
    "key_and_value_gradients_swapped": (
        GPT2,
        "part(d_qkv, 1), part(d_qkv, 2),",
        "part(d_qkv, 2), part(d_qkv, 1),",
    ),
    "residual_from_the_normed": (GPT2, "x = a.norm2.x;", "x = a.norm2.y;"),
    "positions_from_the_end": (
        GPT2,
        'c.tensor("positions").narrow(0, 0, time)',
        'c.tensor("positions").narrow(0, -time, time)',
    ),
    "recomputes_the_first_layer": (
        GPT2,
        "? layer_forward(prefix(layer), a",
        "? layer_forward(prefix(0), a",
    ),
    "other_epsilon": (
        GPT2,
        'c.tensor(name + ".bias"), norm_eps);',
        'c.tensor(name + ".bias"), 1e-6);',
    ),
    "missing_scale": (LLAMA, "1.0 / sum(labels != ignored_label)", "1.0"),
    "mean_of_chunk_losses": (LLAMA, "assign(sum(losses))", "assign(mean(losses))"),
    "last_chunk_dropped": (LLAMA, "index < chunks; ++index", "index < rows / chunk_rows; ++index"),
    "gradient_turned_forward": (LLAMA, "rotary_backward(turned", "rotary(turned"),
    "keys_not_turned": (
        LLAMA,
        "rotary(turned(a.qkv), turned(a.qkv),",
        "rotary(queries(a.qkv), queries(a.qkv),",
    ),
    "in_place_without_leave": (
        LLAMA,
        "attention_backward(queries(d_qkv),",
        "attention_backward(queries(a.qkv),",
    ),
    "biases_decay": (
        UPDATE,
        'decays ? c.hyper("weight_decay") : Operand(0.0)',
        'c.hyper("weight_decay")',
    ),
    "step_counted_from_two": (UPDATE, "c.step_number());", "c.step_number() + 1);"),
}

RIGHT = {
    "plain_bias": (
        GPT2,
        'linear_bias(y, x, weight, c.tensor(name + ".bias"));',
        'gemm(y, x, weight.t()); y += c.tensor(name + ".bias");',
    ),
    "bias_as_first_term": (
        GPT2,
        'linear_bias(y, x, weight, c.tensor(name + ".bias"));',
        'y.assign(c.tensor(name + ".bias")); gemm(y, x, weight.t(), 1);',
    ),
    "plain_bias_gradient": (
        GPT2,
        'bias_backward(c.grad(name + ".bias"), d_y);',
        'c.grad(name + ".bias") += sum(d_y, 0);',
    ),
    "transposed_product": (
        GPT2,
        'gemm(c.grad(name + ".weight"), d_y.t(), x, 1);',
        'gemm(c.grad(name + ".weight").t(), x.t(), d_y, 1);',
    ),
    "residual_added_afterwards": (
        GPT2,
        'norm_backward(at + "norm1", a.norm1, d_x);',
        'const DeviceTensor kept = c.store("kept", d_x); norm_backward(at + "norm1", '
        "a.norm1, {}); d_x += kept;",
    ),
    "gelu_with_rounded_constants": (
        GPT2,
        'linear_gelu(a.activated, a.pre, a.norm2.y, c.tensor(at + "up.weight"),',
        'linear_bias(a.pre, a.norm2.y, c.tensor(at + "up.weight"),',
        'c.tensor(at + "up.bias"));',
        'c.tensor(at + "up.bias")); const Tensor z = a.pre;'
        "a.activated.assign(z * sigmoid(1.5957691f * z * (1 + 0.044715f * z * z)));",
    ),
    "scale_moved_into_products": (
        GPT2,
        "gemm(d_normed, logits, table);",
        "gemm(d_normed, logits, table, 0, 4); d_normed *= 0.25;",
    ),
    "dead_buffer_reused": (
        GPT2,
        'd_attended = c.empty("d_attended", {rows, width});',
        "d_attended = d_normed;",
    ),
    "always_recomputes": (GPT2, 'recomputes = c.flag("recompute");', "recomputes = true;"),
    "plain_encoder": (
        GPT2,
        "encoder(x.view({batch, time, width}), tokens, table, "
        'c.tensor("positions").narrow(0, 0, time));',
        "x.view({batch, time, width}).assign(embedding(tokens, table) + "
        'c.tensor("positions").narrow(0, 0, time));',
    ),
    "plain_swiglu": (
        LLAMA,
        "swiglu(a.gated, a.gate_up);",
        "a.gated.assign(silu(a.gate_up.narrow(1, 0, hidden)) * a.gate_up.narrow(1, "
        "hidden, hidden));",
    ),
    "turned_one_by_one": (
        LLAMA,
        'rotary(turned(a.qkv), turned(a.qkv), c.hyper("rope_base"));',
        "for (const DeviceTensor& part : {queries(a.qkv), keys(a.qkv)}) rotary(part, "
        'part, c.hyper("rope_base"));',
    ),
    "chunks_in_reverse": (
        LLAMA,
        "int index = 0; index < chunks; ++index",
        "int index = chunks - 1; index >= 0; --index",
    ),
    "split_sum": (
        LLAMA,
        "gemm(y, x, c.tensor(name).t());",
        "const int half = x.size(1) / 2; for (int part = 0; part < 2; ++part)"
        "gemm(y, x.narrow(1, part * half, half), c.tensor(name).narrow(1, part * half, "
        "half).t(), part);",
    ),
    "gradient_in_its_own_buffer": (
        LLAMA,
        "const DeviceTensor& d_gate_up = a.gate_up;",
        'const DeviceTensor d_gate_up = c.empty("d_gate_up", a.gate_up.shape());',
    ),
    "plain_gradient_norm": (
        UPDATE,
        "gradient_squares(squares, all_gradients);",
        "squares.assign(0.0); for (const DeviceTensor& each : all_gradients) squares += "
        "sum(each * each);",
    ),
}


def source_of(kind, name, file, *replacements):
    """An edited step in a namespace of its own, with the lines of the bundled file."""
    texts = {file: edited(file, *replacements)}
    if file == UPDATE:
        texts[file] = texts[file].replace("namespace fused {", "namespace { using namespace fused;")
        texts[LLAMA] = edited(LLAMA)
    body = "".join(f'#line 1 "targets/{each}"\n{text}' for each, text in texts.items())
    if file == UPDATE:
        body = body.replace("clip_and_update", "own_update")
    body = re.sub(r"TWINSTEP_TARGET\(\w+", f'TWINSTEP_TARGET("{kind}/{name}"', body)
    return f"namespace {name} {{\n{body}}}\n"


if __name__ == "__main__":
    sources = [source_of("wrong", name, *edit) for name, edit in WRONG.items()]
    sources += [source_of("right", name, *edit) for name, edit in RIGHT.items()]
    includes = '#include "fused/kernels.hpp"\n#include <algorithm>\n'
    Path(sys.argv[1]).write_text(includes + "".join(sources))
