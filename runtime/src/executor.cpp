// Carries out a composed call on the device. Ops only add nodes; all that are waiting are computed
// before the next write to memory, so each sees the values of its own moment.
#include <core/errors.hpp>
#include <core/hash.hpp>
#include <core/text.hpp>

#include "backend.hpp"
#include "local_call.hpp"
#include "plain/evaluator.hpp"
#include "plain/products.hpp"
#include "tracer.hpp"

namespace twinstep::detail {
namespace {

using plain::Value;

/// By address, since two tensors of a reference may be given the same memory.
bool may_share_memory(const View& a, const View& b) {
  if (a.storage->memory == nullptr || b.storage->memory == nullptr) return false;
  return a.first() < b.first() + b.span_bytes() && b.first() < a.first() + a.span_bytes();
}

class Executor final : public Backend {
 public:
  explicit Executor(Invocation& invocation)
      : Backend(invocation), stream_(Step(invocation).stream()) {}

  DeviceTensor allocate(View root) override {
    root = with_memory(std::move(root), stream_);
    if (is_traced() && root.span_bytes() > 0) {
      ask_host(invocation(), {abi::MemoryRequest::Kind::temporary,
                              root.storage->name,
                              reinterpret_cast<std::uint64_t>(root.first()),
                              root.span_bytes(),
                              {},
                              0});
    }
    return View::handle(std::move(root));
  }

  void write(const DeviceTensor& tensor, Tensor value) override {
    catch_up();
    store(View::of(tensor), value_of(node_of(value)));
  }

  void gemm(const DeviceTensor& c, const DeviceTensor& a, const DeviceTensor& b, double beta,
            double alpha) override {
    catch_up();
    const View& result = View::of(c);
    const bool apart =
        !may_share_memory(result, View::of(a)) && !may_share_memory(result, View::of(b));
    if (!apart ||
        !plain::multiply(result, View::of(a), View::of(b), beta, alpha, precision(), stream_))
      return Backend::gemm(c, a, b, beta, alpha);
    overwrite(result);
    for (const DeviceTensor& operand : {a, b})
      inherit_sources(*result.storage, View::of(operand).storage->sources);
  }

  void call(const BoundCall& call) override {
    catch_up();
    if (invocation().request.target.starts_with(unfused_prefix)) return call_reference(call);
    abi::InstanceSpec instance = call.signature->instance;
    instance.seed = derive(invocation().instance.seed, draws_++);
    for (abi::TensorSpec& tensor : instance.tensors) {
      const View& view = View::of(call.tensors.at(tensor.name));
      if (!view.is_dense()) tensor.layout.strides = view.strides;
    }
    LocalCall launcher(
        call.kernel, std::move(instance),
        [&](const std::string& name) { return call.tensors.at(name); }, stream_,
        [&](View root) { return allocate(std::move(root)); });
    abi::Invoke& request = launcher.invocation().request;
    request.position = invocation().request.position;
    for (const auto& [name, scalar] : call.scalars) request.scalars[name] = number_of(scalar, name);

    const auto launch = [&] { launcher.run(CallKind::forward_backward); };
    if (is_traced() && matches(invocation().request.traced, call.kernel.entry.name)) {
      trace_call(invocation(), call, request.scalars, stream_, launch);
    } else {
      launch();
    }
    for (const auto& names : {call.signature->writes, call.destroyed()}) {
      for (const std::string& name : names) overwrite(View::of(call.tensors.at(name)));
    }
  }

  void finish(std::optional<Breach> breach) override {
    Trace& trace = invocation().trace;
    trace.breach = std::move(breach);
    for (const auto& [name, tensor] : ports_) {
      const std::vector<bool>& sources = View::of(tensor).storage->sources;
      for (std::uint32_t index = 0; index < sources.size(); ++index) {
        if (sources[index]) trace.paths[name].push_back(index);
      }
    }
  }

 private:
  bool is_traced() const { return !invocation().request.traced.empty(); }
  DType precision() const { return invocation().instance.dtype; }

  void attach(View& root, const abi::TensorSpec& spec) override {
    root.storage->memory = {std::shared_ptr<void>(), Step(invocation()).tensor<void>(spec.name)};
  }

  void attach_scalar(Tensor leaf, std::string_view, double value) override {
    values_.emplace(node_of(leaf), plain::on_host(value, node(leaf).integer));
  }

  Tensor load(const DeviceTensor& tensor) override {
    const View& view = View::of(tensor);
    const Tensor leaf = make_input(shape_from(view.shape), !is_floating(view.dtype()));
    values_.emplace(node_of(leaf), Value{view});
    return leaf;
  }

  void fill_mask(const DeviceTensor& mask, Tensor rate) override {
    catch_up();
    const std::uint64_t seed =
        derive(derive(invocation().instance.seed, draws_++), invocation().request.position.call);
    plain::draw_mask(plain::strided(View::of(mask)), number_of(rate, "p"), seed, stream_);
    overwrite(View::of(mask));
  }

  void call_reference(const BoundCall& call) {
    const NodeId first = computed_;
    const std::map<std::string, Tensor> results = inline_reference(call);
    std::vector<std::pair<View, Value>> writes;
    // What saved tensors should be is left uncomputed.
    for (const Binding& output : call.signature->stage.outputs)
      writes.emplace_back(View::of(call.tensors.at(output.name)),
                          evaluate(node_of(results.at(output.name))));
    forget_from(first);
    for (const auto& [view, value] : writes) store(view, value);
  }

  void store(const View& view, Value value) {
    if (may_share_memory(view, value.view))
      value = plain::dense_copy(value, value.view.dtype(), stream_);
    plain::copy(plain::strided(view),
                plain::strided(plain::broadcast(value, view.shape).view, value.number), stream_);
    inherit_sources(*view.storage, value.view.storage->sources);
    overwrite(view);
  }

  /// The nodes that only look at this memory no longer have their values.
  void overwrite(const View& view) {
    if (is_traced() && ports_.contains(view.storage->name))
      invocation().trace.last_writes[view.storage->name] = location_of(graph_, building().origin);
    std::erase_if(values_, [&](const auto& entry) {
      if (!may_share_memory(view, entry.second.view)) return false;
      lost_[entry.first] =
          text("a Tensor stands for {} as it was before {}; keep a copy with store()",
               view.storage->name, file_name(location_of(graph_, building().origin)));
      return true;
    });
  }

  double number_of(Tensor scalar, std::string_view name) {
    const Value& value = value_of(node_of(scalar));
    if (!value.is_on_host())
      OpCall(name, scalar).fail("it must be computed from hyperparameters and numbers alone");
    return value.number;
  }

  const Value& value_of(NodeId id) const {
    if (const auto lost = lost_.find(id); lost != lost_.end())
      OpCall("read", SourceLine{}).fail(lost->second);
    return values_.at(id);
  }

  void catch_up() {
    const auto end = static_cast<NodeId>(graph_.nodes.size());
    resolve_modes(graph_, invocation().request.call != CallKind::evaluate, false, computed_);
    for (NodeId id = computed_; id < end; ++id) {
      if (!lost_.contains(id)) evaluate(id);
    }
    forget_from(end);
  }

  /// Frees the nodes from `first` on, which no Tensor of the user's refers to.
  void forget_from(NodeId first) {
    values_.erase(values_.lower_bound(first), values_.end());
    computed_ = static_cast<NodeId>(graph_.nodes.size());
  }

  Value evaluate(NodeId id) {
    if (values_.contains(id) || lost_.contains(id)) return value_of(id);
    const Node each = graph_.nodes[id];
    if (each.op->primitive == Primitive::none) {
      const auto inner = static_cast<NodeId>(graph_.nodes.size());
      const Origin origin = building().origin;
      const NodeId result = decompose(building(), id);
      building().origin = origin;
      const Value value = evaluate(result);
      values_.erase(values_.lower_bound(inner), values_.end());
      return values_.emplace(id, value).first->second;
    }
    std::vector<Value> operands;
    for (const NodeId input : each.inputs) operands.push_back(evaluate(input));
    const Value value = plain::compute(each, operands, precision(), stream_);
    for (const Value& operand : operands)
      inherit_sources(*value.view.storage, operand.view.storage->sources);
    return values_.emplace(id, value).first->second;
  }

  cudaStream_t stream_;
  std::map<NodeId, Value> values_;
  /// With what to tell one who uses it.
  std::map<NodeId, std::string> lost_;
  NodeId computed_ = 0;
  std::uint64_t draws_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_executor(Invocation& invocation) {
  return std::make_unique<Executor>(invocation);
}

}  // namespace twinstep::detail
