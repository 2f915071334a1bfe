#pragma once

#include <string>
#include <string_view>

namespace twinstep {

/// For text and for quoted attributes, in HTML and XML. What XML cannot hold, and what is not
/// UTF-8, becomes U+FFFD.
std::string escaped(std::string_view raw);

}  // namespace twinstep
