#include "judge/reference_worker.hpp"

#include <core/text.hpp>
#include <oracles/evaluate.hpp>

namespace twinstep {
namespace {

ModelBuilder start_reference(const LocatedTarget& target, double timeout) {
  const auto worker = std::make_shared<Worker>(WorkerOptions{timeout, {}});
  worker->ask_trusted<abi::Catalog>(protocol::Load{target.reference_module, {}, false},
                                    text("loading {}", target.reference_module));
  return [worker, name = target.reference,
          subject = "reference " + target.reference](const ChoiceValues& wishes) {
    return worker->ask_trusted<Model>(abi::BuildRequest{name, wishes}, subject);
  };
}

}  // namespace

CaseSpace space_of(const LocatedTarget& target, const protocol::DeviceInfo& device,
                   const Pins& pins, double timeout) {
  CaseSpace space{start_reference(target, timeout),
                  target.contract,
                  device.facts,
                  pins,
                  evaluate,
                  device.kind == protocol::DeviceKind::emulator};
  if (!device.fits_huge_strides) space.contract.int32_offsets = true;
  return space;
}

}  // namespace twinstep
