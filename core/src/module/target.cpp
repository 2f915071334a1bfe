#include <core/text.hpp>

#include "module/registry.hpp"

namespace twinstep {
namespace {

void define_call(detail::TargetDefinition& definition, CallKind kind, Target::Call call) {
  if (!definition.calls.contains(kind)) definition.entry.contract.calls.push_back(kind);
  definition.calls[kind] = std::move(call);
}

}  // namespace

Target Target::dtypes(const std::vector<DType>& precisions) const {
  definition_->entry.contract.dtypes = precisions;
  return *this;
}

Target Target::store(std::string_view tensors, DType dtype) const {
  definition_->entry.contract.storage.push_back({std::string(tensors), dtype});
  return *this;
}

Target Target::store(std::string_view tensors) const {
  definition_->entry.contract.storage.push_back({std::string(tensors), std::nullopt});
  return *this;
}

Target Target::master_weights() const {
  definition_->entry.contract.master_weights = true;
  return *this;
}

Target Target::accumulates_gradients() const {
  definition_->entry.contract.accumulates_gradients = true;
  return *this;
}

Target Target::fast_math() const {
  definition_->entry.contract.fast_math = true;
  return *this;
}

Target Target::on_host(std::string_view tensors) const {
  definition_->entry.contract.on_host.emplace_back(tensors);
  return *this;
}

Target Target::may_overwrite(std::string_view tensors) const {
  definition_->entry.contract.may_overwrite.emplace_back(tensors);
  return *this;
}

Target Target::require(std::string_view condition) const {
  definition_->entry.contract.constraints.emplace_back(condition);
  return *this;
}

Target Target::multiple_of(std::string_view dim, int factor) const {
  return require(text("{} % {} == 0", dim, factor));
}

Target Target::forward_backward(Call call) const {
  define_call(*definition_, CallKind::forward_backward, std::move(call));
  return *this;
}

Target Target::update(Call call) const {
  define_call(*definition_, CallKind::update, std::move(call));
  return *this;
}

Target Target::step(Call call) const {
  define_call(*definition_, CallKind::step, std::move(call));
  return *this;
}

Target Target::evaluate(Call call) const {
  define_call(*definition_, CallKind::evaluate, std::move(call));
  return *this;
}

Target Target::set_up(Call call) const {
  definition_->set_up = std::move(call);
  return *this;
}

Target Target::tear_down(Call call) const {
  definition_->tear_down = std::move(call);
  return *this;
}

Target Target::set_up_process(std::function<void()> call) const {
  definition_->set_up_process = std::move(call);
  return *this;
}

Target Target::tear_down_process(std::function<void()> call) const {
  definition_->tear_down_process = std::move(call);
  return *this;
}

}  // namespace twinstep
