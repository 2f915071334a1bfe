// The JSON documents inside a reproducer.
#pragma once

#include <core/json.hpp>

namespace twinstep {

template <class T>
std::string document_of(const T& value) {
  return json::dump(json::from(value));
}

template <class T>
T parse(const std::string& name, const std::string& document) {
  try {
    // No document of ours nests a tenth as deep, and the parser's destructor recurses.
    constexpr int deepest = 64;
    T value{};
    json::read(json::Json::parse(document,
                                 [](int depth, auto, auto&) {
                                   if (depth > deepest) throw UsageError("it nests too deeply");
                                   return true;
                                 }),
               value);
    return value;
  } catch (const std::exception& error) {
    throw std::runtime_error(text("{} is malformed: {}", name, error.what()));
  }
}

}  // namespace twinstep
