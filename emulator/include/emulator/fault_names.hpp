#pragma once

#include "emulator/control.hpp"

namespace twinstep::emulator {

inline const char* name_of(Fault fault) {
  switch (fault) {
    case Fault::out_of_bounds: return "out_of_bounds";
    case Fault::misaligned: return "misaligned";
    case Fault::use_after_free: return "use_after_free";
    case Fault::uninitialized: return "uninitialized";
    case Fault::race: return "race";
    case Fault::barrier: return "barrier";
    case Fault::launch: return "launch";
    case Fault::crash: return "crash";
    case Fault::hang: return "hang";
    case Fault::bad_module: return "bad_module";
    case Fault::unsupported: break;
  }
  return "unsupported";
}

}  // namespace twinstep::emulator
