#include <core/text.hpp>
#include <reports/documents.hpp>

#include <algorithm>

namespace twinstep {

std::string to_lcov(const RunSummary& summary) {
  std::string document;
  for (const auto& [path, lines] : summary.lines) {
    // The format has no way to escape the end of a line.
    std::string name = path;
    std::ranges::replace_if(
        name, [](char c) { return c == '\n' || c == '\r'; }, '?');
    document += text("TN:\nSF:{}\n", name);
    for (const KernelLine& line : lines)
      document += text("DA:{},{}\n", line.number, line.reached ? 1 : 0);
    document += text("LF:{}\nLH:{}\nend_of_record\n", lines.size(),
                     std::ranges::count(lines, true, &KernelLine::reached));
  }
  return document;
}

}  // namespace twinstep
