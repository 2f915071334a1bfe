// Writes tensors as safetensors files that `twinstep import` reads.
#pragma once

#include <core/composition.hpp>

namespace twinstep::detail {

/// With the kernel's name, precision and choices as metadata.
void dump_call(const std::string& path, const KernelCall& call);

}  // namespace twinstep::detail
