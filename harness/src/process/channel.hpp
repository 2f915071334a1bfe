// Messages between two processes that take turns. A message, tensors and all, lies in shared
// memory; a socket carries its length, and shows when the other side is gone.
#pragma once

#include <core/wire.hpp>

#include "process/descriptor.hpp"

#include <memory>

namespace twinstep {

/// A shared, writable view of part of a file.
class Mapping {
 public:
  Mapping(const Descriptor& file, std::size_t offset, std::size_t size);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  char* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  char* data_;
  std::size_t size_;
};

class Channel {
 public:
  /// Bytes that both sides see at all times, apart from the messages. They outlast a crash.
  static constexpr std::size_t board_size = std::size_t{1} << 16;

  static std::pair<Channel, Channel> make_pair();
  Channel(Descriptor socket, Descriptor memory);

  /// False if the other side is gone.
  template <class Message>
  bool send(const Message& message) {
    encoded_.clear();
    wire::Writer{encoded_}(message);
    return send_encoded();
  }

  /// Blocks. Nothing if the other side is gone.
  template <class Message>
  std::optional<Message> receive() {
    const std::optional<std::string_view> bytes = receive_encoded();
    if (!bytes) return std::nullopt;
    return wire::decode<Message>(*bytes);
  }

  void hang_up() { socket_ = {}; }
  int socket() const { return socket_.number(); }
  int memory() const { return memory_.number(); }
  void* board() const { return board_->data(); }

 private:
  bool send_encoded();
  std::optional<std::string_view> receive_encoded();
  std::size_t capacity() const;

  Descriptor socket_;
  Descriptor memory_;
  std::unique_ptr<Mapping> board_;
  std::unique_ptr<Mapping> messages_;
  std::string encoded_;
};

}  // namespace twinstep
