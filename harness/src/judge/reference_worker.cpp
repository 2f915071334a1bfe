#include "judge/reference_worker.hpp"

#include <core/text.hpp>

namespace twinstep {

ModelBuilder start_reference(const LocatedTarget& target, double timeout) {
  const auto worker = std::make_shared<Worker>(WorkerOptions{timeout, {}});
  worker->ask_trusted<abi::Catalog>(protocol::Load{target.reference_module, {}, false},
                                    text("loading {}", target.reference_module));
  return [worker, name = target.reference,
          subject = "reference " + target.reference](const ChoiceValues& wishes) {
    return worker->ask_trusted<Model>(abi::BuildRequest{name, wishes}, subject);
  };
}

}  // namespace twinstep
