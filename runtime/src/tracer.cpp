#include "tracer.hpp"

#include <algorithm>

namespace twinstep::detail {
namespace {

using Kind = abi::MemoryRequest::Kind;

std::uint64_t count_faults(const Invocation& invocation) {
  return ask_host(invocation, {Kind::faults, {}, 0, 0, {}, 0}).address;
}

bool has_unwritten(const Array& values) {
  const std::vector<std::uint8_t> poison(std::max<std::size_t>(element_size(values.dtype), 2),
                                         poison_byte);
  return std::search(values.bytes.begin(), values.bytes.end(), poison.begin(), poison.end()) !=
         values.bytes.end();
}

}  // namespace

void inherit_sources(Storage& to, const std::vector<bool>& from) {
  if (to.sources.size() < from.size()) to.sources.resize(from.size());
  for (std::size_t index = 0; index < from.size(); ++index)
    to.sources[index] = to.sources[index] || from[index];
}

void trace_call(Invocation& invocation, const BoundCall& call, const abi::Scalars& scalars,
                cudaStream_t stream, const std::function<void()>& launch) {
  Trace& trace = invocation.trace;
  KernelCall described = describe_call(call);
  Storage read;
  bool reads_unwritten = false;
  for (const std::string& name : call.signature->reads) {
    const View& view = View::of(call.tensors.at(name));
    reads_unwritten =
        has_unwritten(described.inputs[name] = download(view, stream)) || reads_unwritten;
    inherit_sources(read, view.storage->sources);
  }
  for (const auto& [name, value] : scalars)
    described.inputs[name] = make_array(f32, {}, {&value, 1});

  const std::uint64_t faults = count_faults(invocation);
  KernelCall& traced = trace.calls.emplace_back(std::move(described));
  traced.faulted = true;
  launch();
  Arrays outputs;
  for (const std::string& name : call.signature->writes) {
    const View& view = View::of(call.tensors.at(name));
    outputs[name] = download(view, stream);
    // Padding may pass through a kernel, as long as no result of the step depends on it.
    if (!reads_unwritten && view.span_bytes() > 0)
      ask_host(invocation, {Kind::result,
                            name,
                            reinterpret_cast<std::uint64_t>(view.first()),
                            view.span_bytes(),
                            {},
                            0});
    inherit_sources(*view.storage, read.sources);
    trace.results.push_back({static_cast<std::uint32_t>(trace.calls.size() - 1), name});
    view.storage->sources.resize(trace.results.size());
    view.storage->sources.back() = true;
  }
  traced.outputs = std::move(outputs);
  traced.faulted = count_faults(invocation) != faults;
}

}  // namespace twinstep::detail
