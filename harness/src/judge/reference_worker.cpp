#include "judge/reference_worker.hpp"

#include <core/text.hpp>
#include <oracles/evaluate.hpp>

namespace twinstep {

struct References::Shared {
  std::string module;
  double timeout;
  std::optional<Worker> worker{};
};

References::References(std::string module, double timeout)
    : shared_(new Shared{std::move(module), timeout}) {}

ModelBuilder References::builder(const std::string& reference, Domains domains) const {
  return [shared = shared_, reference, domains,
          subject = "reference " + reference](const ChoiceValues& wishes) {
    if (!shared->worker) {
      shared->worker.emplace(WorkerOptions{shared->timeout, {}})
          .ask_trusted<abi::Catalog>(protocol::Load{shared->module, {}, false},
                                     text("loading {}", shared->module));
    }
    return shared->worker->ask_trusted<Model>(abi::BuildRequest{reference, wishes, domains},
                                              subject);
  };
}

CaseSpace space_of(const LocatedTarget& target, const protocol::DeviceInfo& device,
                   const Pins& pins, double timeout) {
  const References references(target.reference_module, timeout);
  CaseSpace space{references.builder(target.reference, Domains::kept),
                  target.contract,
                  device.facts,
                  pins,
                  evaluate,
                  device.kind == protocol::DeviceKind::emulator,
                  references.builder(target.reference, Domains::widened)};
  if (!device.fits_huge_strides) space.contract.int32_offsets = true;
  return space;
}

}  // namespace twinstep
