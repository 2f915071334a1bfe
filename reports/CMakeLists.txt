twinstep_library(reports
  src/benchmark_text.cpp
  src/finding_text.cpp
  src/json.cpp
  src/progress_line.cpp
  src/structure_text.cpp
  src/summary.cpp
  src/summary_text.cpp)
target_link_libraries(twinstep_reports PUBLIC twinstep::core PRIVATE nlohmann_json::nlohmann_json)
