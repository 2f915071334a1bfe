#include <algorithm>

#include "code/passes.hpp"

namespace twinstep::emulator {
namespace {

/// One bit for each 64-bit parameter that a value may be an offset from.
using Sources = std::uint64_t;
/// The value may also be a pointer from somewhere else.
constexpr Sources foreign = Sources{1} << 63;

class Tracer {
 public:
  Tracer(const Graph& graph, const Program& program)
      : of_register_(graph.registers()), of_constant_(program.constants.size()) {
    for (std::size_t index = 0; index < program.constants.size(); ++index) {
      if (!program.constants[index].may_be_pointer) continue;
      of_constant_[index] = offsets_.size() < 63 ? Sources{1} << offsets_.size() : foreign;
      offsets_.push_back(program.constants[index].value);
    }
    for (bool changed = true; changed;) {
      changed = false;
      for (const BasicBlock& block : graph.blocks) {
        for (const Step& step : block.steps) changed |= pass_on(step);
      }
    }
  }

  /// Empty if the address may come from anything but parameters.
  std::vector<std::uint32_t> parameters_behind(Slot address) const {
    std::vector<std::uint32_t> offsets;
    Sources sources = of(address);
    if ((sources & foreign) != 0) return offsets;
    for (; sources != 0; sources &= sources - 1)
      offsets.push_back(offsets_[std::countr_zero(sources)]);
    return offsets;
  }

 private:
  Sources of(Slot slot) const {
    if (bank_of(slot) == Bank::constant) return of_constant_[index_of(slot)];
    return is_register(slot) ? of_register_[index_of(slot)] : 0;
  }

  bool pass_on(const Step& step) {
    Sources sources = 0;
    if (step.role == Role::load || step.role == Role::atomic) {
      sources = step.access.wide_value ? foreign : 0;
    } else if (step.form < Form::compare || step.form == Form::wide_sum) {
      for (const Slot source : step.sources) sources |= of(source);
    }
    bool changed = false;
    for (const Slot destination : step.destinations) {
      changed |= (sources & ~of(destination)) != 0;
      of_register_[index_of(destination)] |= sources;
    }
    return changed;
  }

  std::vector<Sources> of_register_;
  std::vector<Sources> of_constant_;
  std::vector<std::uint32_t> offsets_;
};

}  // namespace

void trace_pointers(Graph& graph, Program& program) {
  const Tracer tracer(graph, program);
  auto& sets = program.pointer_sources;
  for (BasicBlock& block : graph.blocks) {
    for (Step& step : block.steps) {
      if (step.access.bytes == 0 || step.access.space > Space::global) continue;
      const std::vector<std::uint32_t> offsets = tracer.parameters_behind(step.sources[0]);
      if (offsets.empty()) continue;
      step.access.arguments =
          static_cast<int>(std::find(sets.begin(), sets.end(), offsets) - sets.begin());
      if (step.access.arguments == static_cast<int>(sets.size())) sets.push_back(offsets);
    }
  }
}

}  // namespace twinstep::emulator
