twinstep_test(harness_tests SOURCES placement_test.cpp LIBRARIES twinstep_process)

set(here ${CMAKE_CURRENT_BINARY_DIR})
twinstep_module(misbehaving SOURCES modules/misbehaving.cu DIRECTORY ${here})
twinstep_module(contracts SOURCES modules/contracts.cu DIRECTORY ${here})
twinstep_module(rivals SOURCES modules/rivals.cu DIRECTORY ${here})

twinstep_module(no_ptx SOURCES modules/tiny.cu DIRECTORY ${here})
set_target_properties(no_ptx_module PROPERTIES CUDA_ARCHITECTURES 80-real)

add_library(static_runtime MODULE modules/tiny.cu)
target_link_libraries(static_runtime PRIVATE twinstep::core)
set_target_properties(static_runtime PROPERTIES PREFIX "" CUDA_RUNTIME_LIBRARY Static)

add_library(foreign MODULE modules/foreign.cpp)
set_target_properties(foreign PROPERTIES PREFIX "")

add_executable(program modules/program.cu)
target_compile_options(program PRIVATE -lineinfo)

# The system's Python is the one that ./dev installs h5py for. The tests that need h5py are skipped
# where it is missing.
find_package(Python3 3.8 REQUIRED COMPONENTS Interpreter)
set(python ${Python3_EXECUTABLE})
execute_process(COMMAND ${python} -c "import h5py" RESULT_VARIABLE lacks_h5py ERROR_QUIET)
if(lacks_h5py AND EXISTS /usr/bin/python3)
  set(python /usr/bin/python3)
endif()

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script ${scripts})
  get_filename_component(name ${script} NAME_WE)
  add_test(NAME program.${name} COMMAND ${python} -B -m unittest -v ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(program.${name} PROPERTIES TIMEOUT 900
    ENVIRONMENT "TWINSTEP_BUILD_DIR=${PROJECT_BINARY_DIR};CUDACXX=${CMAKE_CUDA_COMPILER}")
endforeach()
