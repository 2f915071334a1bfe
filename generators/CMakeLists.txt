find_package(rapidcheck REQUIRED)

twinstep_library(generators
  src/calls.cpp
  src/cases.cpp
  src/constraints.cpp
  src/draws.cpp
  src/expression.cpp
  src/shrink_choices.cpp
  src/shrink_values.cpp
  src/values.cpp)
target_link_libraries(twinstep_generators PUBLIC twinstep::core PRIVATE rapidcheck)
