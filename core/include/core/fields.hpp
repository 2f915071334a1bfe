// One list of a struct's fields serves the wire format and JSON alike.
#pragma once

#include <concepts>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#define TWINSTEP_FIELDS(...)                                    \
  static constexpr std::string_view field_names = #__VA_ARGS__; \
  template <class Visitor>                                      \
  void visit_fields(Visitor&& visitor) {                        \
    visitor(__VA_ARGS__);                                       \
  }                                                             \
  template <class Visitor>                                      \
  void visit_fields(Visitor&& visitor) const {                  \
    visitor(__VA_ARGS__);                                       \
  }

/// The spellings of an enumeration's values, in order. Files and JSON hold these, never numbers.
#define TWINSTEP_SPELLINGS(Enum, ...)                          \
  inline std::span<const std::string_view> spellings(Enum) {   \
    static constexpr std::string_view names[] = {__VA_ARGS__}; \
    return names;                                              \
  }

namespace twinstep {

template <class T>
concept Record = requires {
  T::field_names;
};

/// A type that is written as another: it has `stand_in(T)` and `restore(T&, stand-in)`.
template <class T>
concept Represented = requires(const T& value) {
  stand_in(value);
};

template <class T>
concept Spelled = std::is_enum_v<T> && requires(T value) {
  spellings(value);
};

template <Spelled Enum>
std::string_view spell(Enum value) {
  return spellings(value)[static_cast<std::size_t>(value)];
}

/// The value that `spell` gives this word for, if there is one.
template <Spelled Enum>
std::optional<Enum> parse_spelling(std::string_view word) {
  const auto words = spellings(Enum{});
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (words[index] == word) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

}  // namespace twinstep
