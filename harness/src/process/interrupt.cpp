#include "process/interrupt.hpp"

#include <unistd.h>

#include <csignal>
#include <ctime>

namespace twinstep {
namespace {

volatile std::sig_atomic_t requested = 0;
volatile std::time_t requested_at = 0;

void on_signal(int) {
  // A signal to the process group and the one that the supervisor passes on come together.
  if (requested != 0 && std::time(nullptr) > requested_at + 1) _exit(130);
  if (requested == 0) requested_at = std::time(nullptr);
  requested = 1;
}

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = on_signal;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

// Children would inherit SIG_IGN, but not a handler.
void leave_ctrl_c_to_children() {
  std::signal(SIGINT, [](int) {});
}

bool interrupted() { return requested != 0; }

}  // namespace twinstep
