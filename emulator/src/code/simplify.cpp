#include <algorithm>

#include "code/passes.hpp"
#include "instructions/families.hpp"

namespace twinstep::emulator {
namespace {

struct Counts {
  std::vector<std::uint32_t> writes;
  std::vector<std::uint32_t> reads;
};

Counts count_uses(const Graph& graph) {
  Counts counts{std::vector<std::uint32_t>(graph.registers()),
                std::vector<std::uint32_t>(graph.registers())};
  for (const BasicBlock& block : graph.blocks) {
    for (const Step& step : block.steps) {
      for (const Slot slot : step.destinations) ++counts.writes[index_of(slot)];
      for_each_read(step, [&](Slot slot) {
        if (is_register(slot)) ++counts.reads[index_of(slot)];
      });
    }
  }
  return counts;
}

/// A register that is written once, with a value that is fixed for the thread, becomes that value.
void hoist_constants(Graph& graph, Linker& linker) {
  const Counts counts = count_uses(graph);
  std::vector<std::optional<Slot>> fixed(graph.registers());
  const auto substitute = [&](Slot& slot) {
    if (is_register(slot)) slot = fixed[index_of(slot)].value_or(slot);
  };
  const auto hoist = [&](Step& step) {
    for_each_read(step, substitute);
    if (step.role != Role::pure || step.guard ||
        std::any_of(step.destinations.begin(), step.destinations.end(),
                    [&](Slot slot) { return counts.writes[index_of(slot)] != 1; })) {
      return;
    }
    if (step.form == Form::copy && !is_register(step.sources[0])) {
      fixed[index_of(step.destinations[0])] = step.sources[0];
    } else if (step.form != Form::loose_product &&
               std::all_of(step.sources.begin(), step.sources.end(),
                           [](Slot slot) { return bank_of(slot) == Bank::constant; })) {
      Step& hoisted = linker.program.prologue.emplace_back(step);
      for (Slot& slot : hoisted.destinations) {
        const auto row = static_cast<Word>(linker.program.constants.size());
        slot = *(fixed[index_of(slot)] = linker.constant({Constant::Source::computed, row}));
      }
    }
  };
  for (BasicBlock& block : graph.blocks)
    std::for_each(block.steps.begin(), block.steps.end(), hoist);
  for (BasicBlock& block : graph.blocks) {
    for (Step& step : block.steps) for_each_read(step, substitute);
  }
}

/// While walking a block: which earlier step of it gave each register its value.
class Definitions {
 public:
  explicit Definitions(std::size_t registers) : written_at_(registers), writer_(registers) {}

  void start_block() { block_start_ = ++now_; }

  void note(Step& step) {
    ++now_;
    for (const Slot slot : step.destinations) {
      written_at_[index_of(slot)] = now_;
      writer_[index_of(slot)] = &step;
    }
  }

  /// Only if that step is pure, and its sources still hold what it read.
  const Step* find(Slot slot) const {
    if (!is_register(slot) || written_at_[index_of(slot)] < block_start_) return nullptr;
    const Step* step = writer_[index_of(slot)];
    const bool intact = std::none_of(step->sources.begin(), step->sources.end(), [&](Slot source) {
      return is_register(source) && written_at_[index_of(source)] >= written_at_[index_of(slot)];
    });
    return intact && step->role == Role::pure && !step->guard ? step : nullptr;
  }

 private:
  std::vector<std::size_t> written_at_;
  std::vector<const Step*> writer_;
  std::size_t now_ = 0;
  std::size_t block_start_ = 0;
};

template <class Rewrite>
void rewrite_steps(Graph& graph, Rewrite rewrite) {
  Definitions definitions(graph.registers());
  for (BasicBlock& block : graph.blocks) {
    definitions.start_block();
    for (Step& step : block.steps) {
      rewrite(step, definitions);
      definitions.note(step);
    }
  }
}

void forward_copies(Graph& graph) {
  rewrite_steps(graph, [](Step& step, const Definitions& definitions) {
    for_each_read(step, [&](Slot& slot) {
      const Step* source = definitions.find(slot);
      if (source != nullptr && source->form == Form::copy) slot = source->sources[0];
    });
  });
}

/// `base + index * scale`, which nearly every address is.
void fuse_address(Step& sum, const Definitions& definitions) {
  for (const std::size_t side : {2, 0}) {
    const Step* product = definitions.find(sum.sources[side]);
    if (product == nullptr || product != definitions.find(sum.sources[side + 1]) ||
        product->form != Form::wide_offset ||
        product->destinations != Slots{sum.sources[side], sum.sources[side + 1]}) {
      continue;
    }
    Slots sources = product->sources;
    sources.insert(sources.end(), {sum.sources[2 - side], sum.sources[3 - side]});
    sum.sources = std::move(sources);
    sum.run = product->alternative;
    sum.form = Form::other;
    return;
  }
}

void fuse_multiply_add(Step& sum, const Definitions& definitions, const Counts& counts) {
  const std::size_t words = sum.destinations.size();
  for (const std::size_t side : {std::size_t{0}, words}) {
    const Step* product = definitions.find(sum.sources[side]);
    if (product == nullptr || product->form != Form::loose_product ||
        product->mode.type != sum.mode.type || product->mode.flush != sum.mode.flush ||
        counts.reads[index_of(sum.sources[side])] != 1 ||
        !std::equal(product->destinations.begin(), product->destinations.end(),
                    &sum.sources[side])) {
      continue;
    }
    Slots sources = product->sources;
    for (std::size_t word = 0; word < words; ++word)
      sources.push_back(sum.sources[words - side + word]);
    sum.sources = std::move(sources);
    const bool difference = sum.form == Form::loose_difference;
    make_contractible(sum, difference && side != 0, difference && side == 0);
    return;
  }
}

void fuse_pairs(Graph& graph) {
  const Counts counts = count_uses(graph);
  rewrite_steps(graph, [&](Step& step, const Definitions& definitions) {
    if (step.form == Form::wide_sum) fuse_address(step, definitions);
    if (step.form >= Form::loose_sum) fuse_multiply_add(step, definitions, counts);
  });
}

void remove_dead_steps(Graph& graph) {
  Counts counts = count_uses(graph);
  for (auto block = graph.blocks.rbegin(); block != graph.blocks.rend(); ++block) {
    for (auto step = block->steps.rbegin(); step != block->steps.rend(); ++step) {
      const bool used = std::any_of(step->destinations.begin(), step->destinations.end(),
                                    [&](Slot slot) { return counts.reads[index_of(slot)] > 0; });
      step->access.result_used = used;
      if (used || step->role > Role::query) continue;
      for_each_read(*step, [&](Slot slot) {
        if (is_register(slot)) --counts.reads[index_of(slot)];
      });
      step->run = nullptr;
    }
    std::erase_if(block->steps, [](const Step& step) { return step.run == nullptr; });
  }
}

}  // namespace

void simplify(Graph& graph, Linker& linker) {
  hoist_constants(graph, linker);
  forward_copies(graph);
  remove_dead_steps(graph);
  fuse_pairs(graph);
  remove_dead_steps(graph);
}

}  // namespace twinstep::emulator
