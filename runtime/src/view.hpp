// What a DeviceTensor refers to.
#pragma once

#include <core/graph.hpp>
#include <core/layout.hpp>
#include <twinstep/device_tensor.hpp>

namespace twinstep::detail {

struct Storage {
  std::string name;
  DType dtype = f32;
  /// Null while a call is captured. It frees the memory, unless that is another's.
  std::shared_ptr<void> memory;
  /// In a traced call, by KernelResult: whether its values were computed from that.
  std::vector<bool> sources;
};

/// A tensor in a storage, and the step by which it came from its parent. Running needs only the
/// strides. Capturing follows the steps, down to read and back up to write.
struct View {
  enum class Step { root, reshape, permute, narrow };

  std::shared_ptr<Storage> storage;
  Extents shape;
  Extents strides;
  std::int64_t offset = 0;  ///< In elements.

  Step step = Step::root;
  std::shared_ptr<const View> parent{};
  Axes axes{};
  std::int64_t start = 0;

  /// Throws UsageError for no tensor.
  static const View& of(const DeviceTensor& tensor);
  static DeviceTensor handle(View view);
  static View derive(const DeviceTensor& from, Step step);

  DType dtype() const { return storage->dtype; }
  char* first() const;
  /// From the first element to the end of the last.
  std::size_t span_bytes() const;
  bool is_dense() const;
  /// Whether both have the same elements in the same order.
  bool same_as(const View& other) const;
  bool overlaps(const View& other) const;
};

/// Row-major, and with no memory yet.
View make_root(std::string name, DType dtype, Extents shape);

Shape shape_from(const Extents& extents);

}  // namespace twinstep::detail
