#pragma once

#include <string>

namespace twinstep {

/// A labelled line, with any further lines indented under it. Nothing if there is no content.
std::string row(std::string_view label, std::string_view content);

}  // namespace twinstep
