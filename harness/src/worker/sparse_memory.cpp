#include "worker/sparse_memory.hpp"

#include "worker/driver.hpp"

namespace twinstep {
namespace {

void check(CUresult status, const char* what) {
  if (status != CUDA_SUCCESS) {
    throw std::runtime_error(text("{} for a tensor with a huge stride failed with error {}", what,
                                  static_cast<int>(status)));
  }
}

CUmemAllocationProp on_current_device() {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  check(TWINSTEP_DRIVER(cuCtxGetDevice)(&properties.location.id), "finding the device");
  return properties;
}

CUdeviceptr start_of(ByteRange range) { return reinterpret_cast<CUdeviceptr>(range.first); }

std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

SparseMemory::SparseMemory(std::size_t bytes) {
  const CUmemAllocationProp properties = on_current_device();
  check(TWINSTEP_DRIVER(cuMemGetAllocationGranularity)(&page_, &properties,
                                                       CU_MEM_ALLOC_GRANULARITY_MINIMUM),
        "finding the page size");
  bytes = round_up(bytes, page_);
  CUdeviceptr address = 0;
  check(TWINSTEP_DRIVER(cuMemAddressReserve)(&address, bytes, page_, 0, 0), "reserving addresses");
  whole_.first = reinterpret_cast<char*>(address);
  whole_.end = whole_.first + bytes;
}

// After a kernel's fault these fail, and the process is about to be replaced.
SparseMemory::~SparseMemory() try {
  for (const ByteRange range : mapped_) TWINSTEP_DRIVER(cuMemUnmap)(start_of(range), range.size());
  TWINSTEP_DRIVER(cuMemAddressFree)(start_of(whole_), whole_.size());
} catch (const std::runtime_error&) {
  return;
}

std::vector<ByteRange> SparseMemory::back(ByteRange range) {
  const CUmemAllocationProp properties = on_current_device();
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  std::vector<ByteRange> fresh = gaps({first() + (range.first - first()) / page_ * page_,
                                       first() + round_up(range.end - first(), page_)},
                                      mapped_);
  for (const ByteRange pages : fresh) {
    CUmemGenericAllocationHandle memory = 0;
    check(TWINSTEP_DRIVER(cuMemCreate)(&memory, pages.size(), &properties, 0), "allocating memory");
    const CUresult status = TWINSTEP_DRIVER(cuMemMap)(start_of(pages), pages.size(), 0, memory, 0);
    // The mapping keeps the memory alive.
    TWINSTEP_DRIVER(cuMemRelease)(memory);
    check(status, "mapping memory");
    mapped_.push_back(pages);
    check(TWINSTEP_DRIVER(cuMemSetAccess)(start_of(pages), pages.size(), &access, 1),
          "opening memory");
  }
  return fresh;
}

}  // namespace twinstep
