#include "markup.hpp"

#include <core/json.hpp>

namespace twinstep {

std::string escaped(std::string_view raw) {
  constexpr std::string_view replacement = "\uFFFD";
  // A round trip through JSON mends the UTF-8.
  const auto valid = json::Json::parse(json::dump(json::Json(raw))).get<std::string>();
  std::string result;
  for (const char c : valid) {
    if (std::string_view("&<>\"'").find(c) != std::string_view::npos) {
      result += text("&#{};", static_cast<int>(c));
    } else if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t') {
      result += replacement;
    } else {
      result += c;
    }
    if (result.ends_with("\uFFFE") || result.ends_with("\uFFFF"))
      result.replace(result.size() - 3, 3, replacement);
  }
  return result;
}

}  // namespace twinstep
