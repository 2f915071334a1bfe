// Races between the host and work that it has not waited for.
#pragma once

#include <csignal>
#include <vector>

#include "checks/history.hpp"

namespace twinstep::emulator {

struct Allocation;

/// Protects the pages of pinned and managed memory that unsettled work has touched. A host access
/// to one faults, is checked against the shadow, and then goes ahead; that page is not watched
/// again until more work touches it.
class HostGuard {
 public:
  /// For the stamps of `allocation` from `first_stamp` on. Takes effect at `restore`.
  void watch(Allocation& allocation, const Work& work, Stamp first_stamp);
  void drop_settled();
  void forget(const Allocation& allocation);

  /// Around device work, which must reach the pages. The pairs may nest.
  void lift();
  void restore();

  /// Around a host function of a stream: until `leave`, the host comes after `clock`.
  void enter(const Clock& clock);
  void leave();

 private:
  struct Watch {
    Allocation* allocation;
    Wide start;
    Wide end;
    bool written;
    Stream stream;
    WorkId work;
  };

  void add(const Watch& watch);
  void protect(bool on) const;
  template <class Test>
  void drop(Test test);
  bool handle_fault(Wide address, bool write);
  void check_access(Allocation& allocation, Wide address, bool write) const;
  static void on_signal(int signal, siginfo_t* info, void* context);

  std::vector<Watch> watches_;
  int lifted_ = 0;
  Clock host_clock_;
  bool installed_ = false;
  struct sigaction previous_ {};
};

}  // namespace twinstep::emulator
