#include <algorithm>

#include "code/passes.hpp"

namespace twinstep::emulator {
namespace {

/// Which registers a branch may depend on, whatever the path.
std::vector<bool> deciding_registers(const Graph& graph) {
  std::vector<bool> decides(graph.registers());
  for (bool changed = true; changed;) {
    changed = false;
    const auto mark = [&](Slot slot) {
      if (!is_register(slot) || decides[index_of(slot)]) return;
      decides[index_of(slot)] = changed = true;
    };
    for (auto block = graph.blocks.rbegin(); block != graph.blocks.rend(); ++block) {
      for (auto step = block->steps.rbegin(); step != block->steps.rend(); ++step) {
        // A value that is stored may decide a branch once it is loaded again.
        const bool leaves_registers =
            step->role == Role::store && step->access.space != Space::global;
        if (step->role >= Role::barrier ||
            std::any_of(step->destinations.begin(), step->destinations.end(),
                        [&](Slot slot) { return decides[index_of(slot)]; })) {
          for_each_read(*step, mark);
        } else if (leaves_registers && !step->access.is_volatile) {
          std::for_each(step->sources.begin() + 2, step->sources.end(), mark);
        }
      }
    }
  }
  return decides;
}

bool can_poll(const Step& step) {
  return step.role == Role::atomic ||
         (step.role == Role::load && (step.access.manner.strong || step.access.uncached));
}

}  // namespace

void find_polling(Graph& graph, bool is_kernel, Program& program) {
  std::vector<int> loops(graph.blocks.size() + 1);  // The depth of each block, as differences.
  for (std::size_t block = 0; block < graph.blocks.size(); ++block) {
    for (const std::uint32_t target : graph.successors(block)) {
      if (target > block) continue;
      ++loops[target];
      --loops[block + 1];
    }
  }
  const std::vector<bool> decides = deciding_registers(graph);
  int depth = 0;
  std::optional<std::size_t> latest;  // The last block so far that may wait.
  for (std::size_t block = 0; block < graph.blocks.size(); ++block) {
    depth += loops[block];
    for (Step& step : graph.blocks[block].steps) {
      if (step.role == Role::pause && latest != block) step.role = Role::query;  // Dead, then.
      if (can_poll(step) && (depth > 0 || !is_kernel)) {
        step.access.polls = std::any_of(step.destinations.begin(), step.destinations.end(),
                                        [&](Slot slot) { return decides[index_of(slot)]; });
        program.polls |= step.access.polls;
        program.polls_global |= step.access.polls && step.access.space != Space::shared;
      }
      if (step.access.polls || step.role == Role::call) latest = block;
      if (step.role == Role::branch)
        step.access.polls = step.targets[0] <= block && latest >= step.targets[0];
    }
  }
}

}  // namespace twinstep::emulator
