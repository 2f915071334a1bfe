#include "worker/instance.hpp"

#include <core/errors.hpp>
#include <core/text.hpp>
#include <emulator/control.hpp>

#include <algorithm>
#include <cstring>

namespace twinstep {
namespace {

using Kind = abi::MemoryRequest::Kind;

bool lists(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

Failure clobbered(const abi::TensorSpec& spec, const Array& before, const Array& after) {
  const auto changed =
      std::mismatch(before.bytes.begin(), before.bytes.end(), after.bytes.begin()).first;
  const auto index =
      (changed - before.bytes.begin()) / static_cast<std::ptrdiff_t>(element_size(spec.dtype));
  const bool input =
      spec.role == Role::input || spec.role == Role::labels || spec.role == Role::upstream;
  Failure failure;
  failure.kind = FindingKind::clobbered_input;
  failure.title = text("{} was changed by a call that should only read it", spec.name);
  failure.detail = text(
      "{}{} was {:.7g} and is now {:.7g}.{}", spec.name, describe(coordinates(spec.shape, index)),
      to_doubles(before)[index], to_doubles(after)[index],
      input ? text("\nIf that is meant, declare .may_overwrite(\"{}\").", spec.name) : "");
  return failure;
}

}  // namespace

Instance::Instance(const Device& device, const abi::InstanceSpec& spec) : device_(device) {
  for (const abi::TensorSpec& tensor : spec.tensors) tensors_.emplace_back().spec = tensor;
}

Instance::Tensor& Instance::find(const std::string& name) {
  for (Tensor& tensor : tensors_) {
    if (tensor.spec.name == name) return tensor;
  }
  throw UsageError(text("there is no tensor '{}'", name));
}

void Instance::place(Tensor& tensor) {
  if (tensor.layout) return;
  const std::size_t bytes = element_count(tensor.spec.shape) * element_size(tensor.spec.dtype);
  if (tensor.spec.on_host) {
    tensor.host.assign(bytes, static_cast<char>(poison_byte));
  } else {
    tensor.allocation = std::make_unique<Allocation>(device_, tensor.spec.name, bytes);
  }
  tensor.layout.emplace(tensor.allocation ? tensor.allocation->range().first : tensor.host.data(),
                        tensor.spec.dtype, tensor.spec.shape);
}

void Instance::bind(const abi::MemoryRequest& request) {
  Tensor& tensor = find(request.name);
  try {
    if (tensor.layout)
      throw UsageError("it already has memory; bind it once, before you ask for it");
    if (tensor.spec.on_host) throw UsageError("the contract keeps it on the host");
    if (request.address == 0) throw UsageError("the pointer is null");
    tensor.layout.emplace(reinterpret_cast<char*>(request.address), tensor.spec.dtype,
                          tensor.spec.shape, request.strides);
  } catch (const UsageError& error) {
    throw UsageError(text("cannot bind '{}': {}", request.name, error.what()));
  }
  // The tensor has no values yet. This also has the emulator refuse a view that leaves its buffer.
  for (const ByteRange run : tensor.layout->runs()) {
    if (device_.is_emulator()) emulator::mark_undefined(run.first, run.size());
  }
}

void Instance::reset(const Scratch& scratch) const {
  const ByteRange range = scratch.allocation->range();
  if (scratch.fill == Workspace::poisoned) device_.poison(range.first, range.size());
  if (scratch.fill == Workspace::zero) device_.fill(range.first, 0, range.size());
}

char* Instance::reserve(const abi::MemoryRequest& request) {
  Scratch& scratch = workspace_[request.name];
  const auto fill = static_cast<Workspace>(request.fill);
  if (!scratch.allocation || scratch.allocation->range().size() != request.bytes ||
      scratch.fill != fill) {
    if (scratch.allocation) retired_.push_back(std::move(scratch.allocation));
    scratch = {std::make_unique<Allocation>(device_, request.name, request.bytes), fill};
    if (fill == Workspace::zero) {
      reset(scratch);
      device_.wait_for_fills();
    }
  }
  return scratch.allocation->range().first;
}

char* Instance::serve(const abi::MemoryRequest& request) {
  char* const address = reinterpret_cast<char*>(request.address);
  if (!setting_up_ && (request.kind == Kind::bind || request.kind == Kind::arena)) {
    throw UsageError("bind() and arena() work only in set_up");
  }
  switch (request.kind) {
    case Kind::tensor: {
      Tensor& tensor = find(request.name);
      place(tensor);
      return tensor.layout->first();
    }
    case Kind::workspace: return reserve(request);
    case Kind::bind: bind(request); break;
    case Kind::arena:
      arenas_.push_back(
          {{address, address + request.bytes}, static_cast<Padding>(request.fill), {}});
      if (device_.is_emulator()) emulator::name_allocation(address, request.name);
      break;
    case Kind::part:
      if (device_.is_emulator()) emulator::name_part(address, request.bytes, request.name);
      break;
  }
  return address;
}

void Instance::finish_set_up() {
  setting_up_ = false;
  std::vector<ByteRange> taken;
  for (Tensor& tensor : tensors_) {
    if (tensor.layout && !tensor.allocation && !tensor.spec.on_host) {
      taken.insert(taken.end(), tensor.layout->runs().begin(), tensor.layout->runs().end());
      const ByteRange extent = tensor.layout->extent();
      const bool in_arena = std::any_of(arenas_.begin(), arenas_.end(), [&](const Arena& arena) {
        return arena.range.first <= extent.first && extent.end <= arena.range.end;
      });
      if (!in_arena) arenas_.push_back({extent, Padding::poisoned, {}});
    }
    place(tensor);
  }
  for (Arena& arena : arenas_) arena.gaps = gaps(arena.range, taken);
}

void Instance::write(Tensor& tensor, const Array& values) const {
  const Layout& layout = *tensor.layout;
  if (tensor.spec.on_host) {
    std::memcpy(layout.first(), values.bytes.data(), values.bytes.size());
  } else if (layout.is_row_major()) {
    device_.upload(layout.first(), values.bytes.data(), values.bytes.size());
  } else {
    std::vector<std::uint8_t> image(layout.extent().size());
    layout.scatter(values.bytes.data(), image.data());
    for (const ByteRange run : layout.runs())
      device_.upload(run.first, &image[run.first - layout.first()], run.size());
  }
  tensor.known = values;
}

Array Instance::read(const Tensor& tensor) const {
  const Layout& layout = *tensor.layout;
  Array values{tensor.spec.dtype, tensor.spec.shape,
               std::vector<std::uint8_t>(layout.extent().size())};
  if (tensor.spec.on_host) {
    std::memcpy(values.bytes.data(), layout.first(), values.bytes.size());
    return values;
  }
  device_.download(values.bytes.data(), layout.first(), values.bytes.size());
  if (!layout.is_row_major()) {
    const std::vector<std::uint8_t> image = std::move(values.bytes);
    values.bytes =
        std::vector<std::uint8_t>(element_count(values.shape) * element_size(values.dtype));
    layout.gather(image.data(), values.bytes.data());
  }
  return values;
}

void Instance::prepare(const protocol::RunCall& call) {
  retired_.clear();
  for (const auto& entry : workspace_) reset(entry.second);
  for (const Arena& arena : arenas_) {
    for (const ByteRange gap : arena.gaps) {
      if (arena.padding == Padding::poisoned) device_.poison(gap.first, gap.size());
      if (arena.padding == Padding::zero && first_call_) device_.fill(gap.first, 0, gap.size());
    }
  }
  first_call_ = false;
  for (const std::string& name : call.poisoned) {
    Tensor& tensor = find(name);
    std::fill(tensor.host.begin(), tensor.host.end(), static_cast<char>(poison_byte));
    if (tensor.spec.on_host) continue;
    for (const ByteRange run : tensor.layout->runs()) device_.poison(run.first, run.size());
  }
  for (const auto& [name, values] : call.writes) write(find(name), values);
  device_.wait_for_fills();
}

void Instance::collect(const protocol::RunCall& call, protocol::CallResult& result) {
  std::vector<Failure>& faults = result.observed.faults;
  const auto check_bands = [&](const std::unique_ptr<Allocation>& allocation) {
    if (auto fault = allocation ? allocation->check_bands() : std::nullopt)
      faults.push_back(*fault);
  };
  for (const Tensor& tensor : tensors_) check_bands(tensor.allocation);
  for (const auto& entry : workspace_) check_bands(entry.second.allocation);
  std::for_each(retired_.begin(), retired_.end(), check_bands);

  for (Tensor& tensor : tensors_) {
    const std::string& name = tensor.spec.name;
    if (lists(call.outputs, name)) {
      if (device_.is_emulator() && !tensor.spec.on_host) {
        for (const ByteRange run : tensor.layout->runs())
          emulator::check_result(run.first, run.size(), name);
      }
      tensor.known = result.outputs[name] = read(tensor);
    } else if (lists(call.scratch, name)) {
      tensor.known.reset();
    } else if (tensor.known) {
      const Array now = read(tensor);
      if (now != *tensor.known) faults.push_back(clobbered(tensor.spec, *tensor.known, now));
    }
  }
}

const char* Instance::device_address(const std::string& tensor, const Extents& index) {
  const Tensor& found = find(tensor);
  return found.spec.on_host ? nullptr : found.layout->address_of(index);
}

}  // namespace twinstep
