// Computes one primitive node on the device, by its plain form.
#pragma once

#include "device.hpp"
#include "plain/forms.hpp"

namespace twinstep::plain {

/// A view of a storage with no memory is `number` throughout, and lives on the host.
struct Value {
  detail::View view;
  double number = 0;

  bool is_on_host() const { return view.storage->memory == nullptr; }
};

Value on_host(double number, bool integer);
Strided strided(const detail::View& view, double number = 0);
Value broadcast(Value value, const Extents& shape);

/// A view shares its operand's storage. Any other result is dense, in fp32 or int32.
Value compute(const Node& node, const std::vector<Value>& operands, DType precision,
              cudaStream_t stream);
Value dense_copy(const Value& value, DType dtype, cudaStream_t stream);

}  // namespace twinstep::plain
