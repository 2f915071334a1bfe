// Parsed once, for the compiler and for clang-tidy. A source must still include what it uses.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#ifdef GTEST_HAS_PTHREAD
#include <gmock/gmock.h>
#endif
