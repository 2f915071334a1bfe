# These link the stand-ins directly, so that a test can also steer the emulator and read its reports.

# Optimising their host code would take longer than running it.
set(CMAKE_CUDA_FLAGS_RELEASE "")
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp *_test.cu)
twinstep_test(stand_in_tests SOURCES ${sources} LIBRARIES
  twinstep::emulator twinstep_cudart_stand_in twinstep_cublas_stand_in twinstep_cublas_lt_stand_in
  twinstep_nvml_stand_in ${CMAKE_DL_LIBS})
set_target_properties(stand_in_tests PROPERTIES
  CUDA_RUNTIME_LIBRARY None CUDA_ARCHITECTURES 80-virtual)
target_include_directories(stand_in_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(stand_in_tests PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:-lineinfo;-Xcompiler=-g1>" "$<$<COMPILE_LANGUAGE:CXX>:-O0;-g1>")

add_executable(exec_subject exec_subject.cu)
set_target_properties(exec_subject PROPERTIES CUDA_ARCHITECTURES 80-virtual)
target_compile_options(exec_subject PRIVATE -lineinfo)

add_dependencies(stand_in_tests exec_subject twinstep_probe twinstep_stand_ins)
target_compile_definitions(stand_in_tests PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:\
STAND_IN_DIR=\"${TWINSTEP_STAND_IN_DIR}\";\
SUBJECT=\"$<TARGET_FILE:exec_subject>\";\
PROBE=\"$<TARGET_FILE:twinstep_probe>\">")
