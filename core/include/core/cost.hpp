#pragma once

#include <core/fields.hpp>

#include <cstdint>
#include <string>

namespace twinstep {

/// What the emulator counts of one kernel or library call. docs/bench.md defines each count.
struct KernelCost {
  std::string name;
  std::uint64_t launches = 0;
  std::uint64_t bytes = 0;
  std::uint64_t operations = 0;
  std::uint64_t uncoalesced = 0;
  std::uint64_t bank_conflicts = 0;
  TWINSTEP_FIELDS(name, launches, bytes, operations, uncoalesced, bank_conflicts)

  KernelCost& operator+=(const KernelCost& other) {
    launches += other.launches;
    bytes += other.bytes;
    operations += other.operations;
    uncoalesced += other.uncoalesced;
    bank_conflicts += other.bank_conflicts;
    return *this;
  }
};

}  // namespace twinstep
