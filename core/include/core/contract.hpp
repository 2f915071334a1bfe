// What a target needs and promises, as data.
#pragma once

#include <core/stage.hpp>

namespace twinstep {

struct StorageRule {
  std::string tensors;
  std::optional<DType> dtype;  ///< Nothing means the case's dtype.
  TWINSTEP_FIELDS(tensors, dtype)
};

struct Contract {
  std::vector<DType> dtypes{f32};
  std::vector<StorageRule> storage;
  bool master_weights = false;
  bool accumulates_gradients = false;
  bool fast_math = false;
  std::vector<std::string> on_host;
  std::vector<std::string> may_overwrite;
  std::vector<std::string> constraints;
  std::vector<CallKind> calls;
  TWINSTEP_FIELDS(dtypes, storage, master_weights, accumulates_gradients, fast_math, on_host,
                  may_overwrite, constraints, calls)
};

bool offers(const Contract& contract, CallKind call);
bool any_matches(const std::vector<std::string>& patterns, const std::string& name);

DType storage_dtype(const Contract& contract, const Model& model, const Port& port,
                    DType precision);

/// Whether the target keeps this port in memory. Scalars are passed by value, only 16-bit
/// parameters have master copies, and a fused step has no gradients of its parameters.
bool is_materialized(const Contract& contract, const Model& model, const Port& port,
                     DType precision);

}  // namespace twinstep
