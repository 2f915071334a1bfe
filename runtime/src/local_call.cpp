#include "local_call.hpp"

#include <core/errors.hpp>
#include <core/text.hpp>
#include <core/wire.hpp>

#include <mutex>
#include <set>

namespace twinstep::detail {
namespace {

void set_up_once(const TargetDefinition& target) {
  static std::recursive_mutex mutex;
  static std::set<const TargetDefinition*> done;
  const std::lock_guard lock(mutex);
  if (target.set_up_process && done.insert(&target).second) target.set_up_process();
}

}  // namespace

LocalCall::LocalCall(const TargetDefinition& target, abi::InstanceSpec instance, Tensors tensors,
                     cudaStream_t stream, Allocate allocate)
    : target_(target),
      tensors_(std::move(tensors)),
      stream_(stream),
      allocate_(std::move(allocate)) {
  invocation_.instance = std::move(instance);
  invocation_.request.target = target.entry.name;
  invocation_.request.stream = reinterpret_cast<std::uint64_t>(stream);
  invocation_.host = {this, serve};
  set_up_once(target);
}

void LocalCall::run(CallKind kind) {
  const auto call = target_.calls.find(kind);
  if (call == target_.calls.end())
    throw UsageError(text("{} has no .{}()", target_.entry.name, spell(kind)));
  invocation_.request.call = kind;
  try {
    call->second(invocation_);
  } catch (const std::exception&) {
    // Code that throws after a fault has only noticed that fault.
    check(cudaPeekAtLastError(), target_.entry.name);
    throw;
  }
  workspace_.clear();
  check(cudaPeekAtLastError(), target_.entry.name);
}

void* LocalCall::find_memory(const abi::MemoryRequest& request) {
  using Kind = abi::MemoryRequest::Kind;
  if (request.kind == Kind::tensor) return View::of(tensors_(request.name)).first();
  const auto fill = static_cast<Workspace>(request.fill);
  if (request.kind == Kind::bind || request.kind == Kind::arena ||
      (request.kind == Kind::workspace && fill == Workspace::persistent))
    throw UsageError(
        text("{} cannot keep '{}' from call to call here", target_.entry.name, request.name));
  // The other requests only inform a harness.
  if (request.kind != Kind::workspace) return nullptr;
  View& view = workspace_[{request.name, request.bytes}];
  if (view.storage != nullptr) return view.first();
  const View root = make_root(request.name, u8, {static_cast<std::int64_t>(request.bytes)});
  view = allocate_ ? View::of(allocate_(root)) : with_memory(root, stream_);
  if (fill == Workspace::zero)
    check(cudaMemsetAsync(view.first(), 0, request.bytes, stream_), "clearing " + request.name);
  return view.first();
}

abi::Bytes LocalCall::serve(void* self, abi::Bytes message) {
  LocalCall& call = *static_cast<LocalCall*>(self);
  const void* address = call.find_memory(wire::decode<abi::MemoryRequest>(abi::view_of(message)));
  return abi::bytes_of(
      call.reply_ = wire::encode(abi::MemoryReply{reinterpret_cast<std::uint64_t>(address), {}}));
}

}  // namespace twinstep::detail
