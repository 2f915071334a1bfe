// Runs every family of instructions on the device that this process is bound to, or compares two
// such runs. `twinstep doctor` uses it to hold the emulator against a GPU.
#include <cstdio>
#include <stdexcept>
#include <string_view>

#include "results.hpp"

namespace {

constexpr int differences = 1;
constexpr int bad_usage_or_file = 2;
constexpr int device_failed = 3;

}  // namespace

int main(int count, char** arguments) {
  using namespace twinstep::probe;
  const std::string_view verb = count > 1 ? arguments[1] : "";
  int status_of_failure = bad_usage_or_file;
  try {
    if (verb == "--compare" && count == 4) {
      const Results first = read_results(arguments[2]);
      return compare_results(first, read_results(arguments[3])) ? 0 : differences;
    }
    if (verb != "--write" || count != 3) {
      throw std::runtime_error("give --write FILE, or --compare FILE FILE");
    }
    status_of_failure = device_failed;
    const Results results = run_probes();
    status_of_failure = bad_usage_or_file;
    write_results(results, arguments[2]);
    return 0;
  } catch (const std::runtime_error& error) {
    std::fprintf(stderr, "twinstep_probe: %s\n", error.what());
    return status_of_failure;
  }
}
