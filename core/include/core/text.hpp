// Formatting for messages. Modules link this library alone, so it carries fmt's one compiled part.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

namespace twinstep {

std::string format_text(fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
std::string text(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return format_text(format, fmt::make_format_args(arguments...));
}

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

/// "1 case", "2 cases".
std::string counted(long long count, std::string_view noun);

/// A shell pattern, in which `*` also matches `/`. A name always matches itself.
bool matches(const std::string& pattern, const std::string& name);

/// "did you mean 'x'?" if one of `known` is close, and otherwise a list of them.
std::string suggest(std::string_view name, const std::vector<std::string>& known);

/// A path without its folders.
std::string_view file_name(std::string_view path);

}  // namespace twinstep
