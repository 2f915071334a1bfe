#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "code/locations.hpp"

namespace twinstep::emulator {

std::string demangle(std::string_view name) {
  std::string text(name);
  if (!name.starts_with("_Z")) return text;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(text.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!plain) return text;
  text = plain.get();
  if (text.ends_with(')')) {
    int depth = 0;
    do {
      depth += text.back() == ')' ? 1 : text.back() == '(' ? -1 : 0;
      text.pop_back();
    } while (depth > 0 && !text.empty());
  }
  if (text.starts_with("void ")) text.erase(0, 5);
  const std::string_view anonymous = "(anonymous namespace)::";
  for (std::size_t at = 0; (at = text.find(anonymous, at)) != text.npos;)
    text.erase(at, anonymous.size());
  if (text.starts_with("_INTERNAL_") && text.find("::") != text.npos)
    text.erase(0, text.find("::") + 2);
  return text;
}

}  // namespace twinstep::emulator
