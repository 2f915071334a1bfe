#pragma once

#include <stdexcept>

namespace twinstep::emulator::ptx {

/// Device code that is malformed, or that uses what the emulator lacks. The message names the
/// cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace twinstep::emulator::ptx
