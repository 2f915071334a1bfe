// twinstep-worker: the only program that loads a user's code.

#include "process/channel.hpp"
#include "worker/host.hpp"

#include <fcntl.h>

#include <cstdio>
#include <cstdlib>

namespace twinstep {
namespace {

static_assert(sizeof(protocol::Board) <= Channel::board_size);

void serve(Channel& channel, Host& host) {
  while (const auto request = channel.receive<protocol::Request>()) {
    protocol::Reply reply;
    try {
      reply = std::visit(host, *request);
    } catch (const std::exception& error) {
      reply = protocol::Problem::from(error);
    }
    channel.send(reply);
  }
  host.shut_down();
}

}  // namespace
}  // namespace twinstep

int main() {
  using namespace twinstep;
  const char* descriptors = std::getenv(protocol::channel_variable);
  int socket = -1;
  int memory = -1;
  if (descriptors == nullptr || std::sscanf(descriptors, "%d %d", &socket, &memory) != 2 ||
      fcntl(socket, F_SETFD, FD_CLOEXEC) != 0) {
    std::fputs(
        "twinstep starts this program itself. To debug a target, use `twinstep replay --under "
        "gdb`.\n",
        stderr);
    return 2;
  }
  // What a target prints just before it crashes is often the cause.
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  // Neither is ever destroyed: a module's exit handlers may still reach the device and the board.
  static auto* const channel = new Channel(Descriptor(socket), Descriptor(memory));
  static auto* const host = new Host(*static_cast<protocol::Board*>(channel->board()));
  serve(*channel, *host);
}
