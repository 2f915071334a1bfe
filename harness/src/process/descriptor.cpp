#include "process/descriptor.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace twinstep {

long check_system(long result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Pipe::Pipe() {
  int ends[2];
  check_system(pipe2(ends, O_CLOEXEC), "cannot make a pipe");
  reading = Descriptor(ends[0]);
  writing = Descriptor(ends[1]);
  check_system(fcntl(ends[0], F_SETFL, O_NONBLOCK), "cannot make a pipe");
}

}  // namespace twinstep
