// The accesses to one block's shared memory. A barrier orders all of them, and so empties it.
#pragma once

#include <span>

#include "checks/history.hpp"
#include "code/program.hpp"
#include "machine/span.hpp"

namespace twinstep::emulator {

struct Block;

struct SharedHistory {
  /// A read of memory that no one has written since the last barrier. It can race only with a later
  /// write, so it is stamped only if one comes.
  struct DeferredRead {
    Span span;
    Warp* warp;
    Stamp stamp;
  };

  void start_block(const Program& program, std::span<const Extent> windows);
  void start_phase();
  void collect_if_due(Block& block);

  bool is_known_defined(Word window) const {
    return window < 64 && (defined_windows >> window & 1) != 0;
  }
  Stamp floor() const { return first_record * warp_size; }
  /// One bit for each 64th of the memory that the bytes from `first` to `last` touch.
  Wide chunks(std::size_t first, std::size_t last) const {
    return (~Wide{0} << (first >> chunk_shift)) & (~Wide{0} >> (63 - (last >> chunk_shift)));
  }

  Shadow shadow;
  std::size_t size = 0;
  Wide defined_windows = 0;
  std::uint32_t first_record = 1;
  std::vector<Record> records;
  std::size_t threshold = 0;

  unsigned chunk_shift = 0;
  Wide written_chunks = 0;
  Wide deferred_chunks = 0;
  std::vector<DeferredRead> deferred;
};

}  // namespace twinstep::emulator
