// Where the generated entry points of every stand-in end up: see cmake/stand_in.cmake.
#include <fmt/core.h>

#include "cudart/call.hpp"
#include "emulator/reporting.hpp"
#include "stand_ins/runtime.hpp"

namespace twinstep::stand_ins {

void report_unsupported(const std::string& what, const std::string& advice) {
  attach();
  emulator::Report report;
  report.fault = emulator::Fault::unsupported;
  report.title = fmt::format("{} is not supported by the emulator", what);
  report.detail = !advice.empty() ? advice
                                  : "The call failed and did nothing. Avoid it, or run on a GPU. "
                                    "docs/cuda-libraries.md lists what is supported.";
  emulator::file_report(std::move(report));
}

}  // namespace twinstep::stand_ins

extern "C" void twinstep_refuse_library_call(const char* function) {
  twinstep::stand_ins::report_unsupported(function);
}

extern "C" void twinstep_refuse_runtime_call(const char* function) {
  twinstep::cudart::host_call([&] { twinstep::cudart::refuse(function); });
}
