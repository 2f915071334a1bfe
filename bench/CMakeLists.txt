find_package(benchmark REQUIRED)

add_subdirectory(emulator)

add_executable(bench_oracle EXCLUDE_FROM_ALL oracle/oracle.cpp)
target_link_libraries(bench_oracle PRIVATE twinstep::oracles benchmark::benchmark_main)
set_target_properties(bench_oracle PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TWINSTEP_BIN_DIR})
