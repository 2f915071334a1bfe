#include <algorithm>
#include <numeric>

#include "code/passes.hpp"
#include "instructions/families.hpp"

namespace twinstep::emulator {
namespace {

using Blocks = std::vector<std::uint32_t>;

Graph split_blocks(Draft draft) {
  std::vector<bool> starts(draft.steps.size() + 1);
  starts[0] = true;
  for (std::size_t index = 0; index < draft.steps.size(); ++index) {
    if (draft.steps[index].role < Role::branch) continue;
    starts[index + 1] = true;
    for (const std::uint32_t label : draft.steps[index].targets) starts[draft.labels[label]] = true;
  }
  Graph graph;
  graph.scratch = std::move(draft.scratch);
  graph.blocks.emplace_back().falls_through = true;  // An entry that no branch leads to.
  Blocks block_at(draft.steps.size());
  for (std::size_t index = 0; index < draft.steps.size(); ++index) {
    if (starts[index]) graph.blocks.emplace_back();
    block_at[index] = graph.blocks.size() - 1;
    graph.blocks.back().steps.push_back(std::move(draft.steps[index]));
  }
  for (BasicBlock& block : graph.blocks) {
    if (block.steps.empty()) continue;
    Step& last = block.steps.back();
    block.falls_through = falls_through(last);
    if (last.role < Role::branch) continue;
    for (std::uint32_t& target : last.targets) target = block_at[draft.labels[target]];
  }
  return graph;
}

/// A weak topological order (Bourdoncle, 1993): strongly connected components in topological order,
/// and the same again within each, once its head is taken out.
class Sorter {
 public:
  explicit Sorter(const Graph& graph)
      : number_(graph.blocks.size()), lowest_(graph.blocks.size()), state_(graph.blocks.size()) {
    for (std::size_t block = 0; block < graph.blocks.size(); ++block) {
      successors_.push_back(graph.successors(block));
      // What is searched first is placed last, so this keeps the compiler's order where it can.
      std::sort(successors_.back().rbegin(), successors_.back().rend());
    }
  }

  Blocks sort() {
    Blocks everything(successors_.size());
    std::iota(everything.begin(), everything.end(), 0);
    std::vector<Blocks> pending{everything};  // A stack of components, each with its head first.
    Blocks order;
    while (!pending.empty()) {
      const Blocks component = std::move(pending.back());
      pending.pop_back();
      order.push_back(component[0]);
      for (std::size_t index = 1; index < component.size(); ++index)
        state_[component[index]] = State::fresh;
      for (const std::uint32_t start : successors_[component[0]]) find_components(start, pending);
      for (const std::uint32_t block : component) state_[block] = State::outside;
    }
    return order;
  }

 private:
  enum class State : std::uint8_t { outside, fresh, open };

  /// Tarjan's algorithm, without recursion. Components come out in reverse topological order.
  void find_components(std::uint32_t start, std::vector<Blocks>& components) {
    std::vector<std::pair<std::uint32_t, std::size_t>> path;
    Blocks open;
    const auto enter = [&](std::uint32_t block) {
      state_[block] = State::open;
      number_[block] = lowest_[block] = ++count_;
      open.push_back(block);
      path.emplace_back(block, 0);
    };
    if (state_[start] == State::fresh) enter(start);
    while (!path.empty()) {
      const std::uint32_t block = path.back().first;
      if (path.back().second < successors_[block].size()) {
        const std::uint32_t next = successors_[block][path.back().second++];
        if (state_[next] == State::open) lowest_[block] = std::min(lowest_[block], number_[next]);
        if (state_[next] == State::fresh) enter(next);
        continue;
      }
      path.pop_back();
      if (!path.empty())
        lowest_[path.back().first] = std::min(lowest_[path.back().first], lowest_[block]);
      if (lowest_[block] != number_[block]) continue;
      const auto head = std::find(open.rbegin(), open.rend(), block).base() - 1;
      for (const std::uint32_t member : components.emplace_back(head, open.end()))
        state_[member] = State::outside;
      open.erase(head, open.end());
    }
  }

  std::vector<Blocks> successors_;
  std::vector<std::size_t> number_;
  std::vector<std::size_t> lowest_;
  std::vector<State> state_;
  std::size_t count_ = 0;
};

}  // namespace

std::vector<std::uint32_t> Graph::successors(std::size_t block) const {
  const std::vector<Step>& steps = blocks[block].steps;
  Blocks next =
      !steps.empty() && steps.back().role >= Role::branch ? steps.back().targets : Blocks{};
  if (blocks[block].falls_through) next.push_back(block + 1);
  return next;
}

Graph order_blocks(Draft draft) {
  Graph source = split_blocks(std::move(draft));
  const Blocks order = Sorter(source).sort();

  Graph graph;
  graph.scratch = std::move(source.scratch);
  Blocks position(source.blocks.size());
  for (std::size_t index = 0; index < order.size(); ++index) {
    const std::uint32_t block = order[index];
    const std::uint32_t next = index + 1 < order.size() ? order[index + 1] : 0;
    position[block] = graph.blocks.size();
    BasicBlock& placed = graph.blocks.emplace_back(std::move(source.blocks[block]));
    if (placed.steps.empty()) continue;
    const Step& last = placed.steps.back();
    if (!placed.falls_through && last.role == Role::branch && last.targets[0] == next) {
      placed.steps.pop_back();
      placed.falls_through = true;
    } else if (placed.falls_through && next != block + 1) {
      Step jump = make_jump(block + 1);
      jump.line = last.line;
      graph.blocks.push_back({{std::move(jump)}, false});
    }
  }
  for (BasicBlock& block : graph.blocks) {
    if (block.steps.empty() || block.steps.back().role < Role::branch) continue;
    for (std::uint32_t& target : block.steps.back().targets) target = position[target];
  }
  return graph;
}

}  // namespace twinstep::emulator
