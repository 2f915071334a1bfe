#pragma once

namespace twinstep::detail {

/// As a default argument, the line of the call.
struct SourceLine {
  SourceLine(const char* file_name = __builtin_FILE(), int line_number = __builtin_LINE())
      : file(file_name), line(line_number) {}

  const char* file;
  int line;
};

}  // namespace twinstep::detail

#define TWINSTEP_DETAIL_PASTE(a, b) a##b
#define TWINSTEP_DETAIL_JOIN(a, b) TWINSTEP_DETAIL_PASTE(a, b)
