// Child processes that never outlive their owner.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace twinstep {

struct Ending {
  int code = 0;
  int signal = 0;  ///< If this is not 0, it killed the process.
};

struct Command {
  std::vector<std::string> words;
  std::map<std::string, std::string> environment;  ///< On top of this process's own.
  std::vector<int> inherited;
  /// If set, takes standard output and error, and standard input is empty.
  std::optional<int> output;
};

class Child {
 public:
  /// Throws UsageError if the program cannot be started.
  explicit Child(const Command& command);
  /// Runs `body` in a copy of this process, which must have one thread.
  explicit Child(const std::function<void()>& body);
  /// Kills it, if it still runs.
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  void send(int signal) const;
  /// Nothing while it runs.
  std::optional<Ending> poll();
  Ending wait();

 private:
  std::optional<Ending> reap(int flags);

  int id_;
  std::optional<Ending> ending_;
};

/// "SIGSEGV (Segmentation fault)".
std::string describe_signal(int signal);

}  // namespace twinstep
