#include "device.hpp"

#include <core/text.hpp>

#include "plain/evaluator.hpp"

#include <mutex>

namespace twinstep::detail {
namespace {

/// The default pool gives its memory back whenever the host waits. This one keeps it.
cudaMemPool_t own_pool() {
  static std::mutex mutex;
  static std::map<int, cudaMemPool_t> pools;
  int device = 0;
  check(cudaGetDevice(&device), "finding the device");
  const std::lock_guard lock(mutex);
  cudaMemPool_t& pool = pools[device];
  if (pool != nullptr) return pool;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device};
  check(cudaMemPoolCreate(&pool, &properties), "making a memory pool");
  std::uint64_t kept = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept),
        "making a memory pool");
  return pool;
}

}  // namespace

void check(cudaError_t status, std::string_view what) {
  if (status != cudaSuccess)
    throw DeviceError(text("{} failed: {}", what, cudaGetErrorString(status)));
}

View with_memory(View root, cudaStream_t stream) {
  void* address = nullptr;
  check(cudaMallocFromPoolAsync(&address, std::max<std::size_t>(root.span_bytes(), 1), own_pool(),
                                stream),
        "allocating " + root.storage->name);
  root.storage->memory.reset(address, [stream](void* memory) { cudaFreeAsync(memory, stream); });
  return root;
}

Array download(const View& view, cudaStream_t stream) {
  if (!view.is_dense()) {
    const View dense = with_memory(make_root("a copy", view.dtype(), view.shape), stream);
    plain::copy(plain::strided(dense), plain::strided(view), stream);
    return download(dense, stream);
  }
  Array values{view.dtype(), view.shape, std::vector<std::uint8_t>(view.span_bytes())};
  if (!values.bytes.empty())
    check(cudaMemcpyAsync(values.bytes.data(), view.first(), values.bytes.size(), cudaMemcpyDefault,
                          stream),
          "a download");
  check(cudaStreamSynchronize(stream), "a download");
  return values;
}

void upload(const View& dense_view, const Array& values, cudaStream_t stream) {
  check(cudaMemcpyAsync(dense_view.first(), values.bytes.data(), values.bytes.size(),
                        cudaMemcpyDefault, stream),
        "an upload");
  check(cudaStreamSynchronize(stream), "an upload");
}

}  // namespace twinstep::detail
