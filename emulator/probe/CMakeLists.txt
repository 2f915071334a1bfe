# An ordinary CUDA program, linked to the real libraries: `twinstep exec` binds it to the emulator.
add_library(twinstep_probe_fp8 OBJECT fp8.cu)
set_target_properties(twinstep_probe_fp8 PROPERTIES CUDA_ARCHITECTURES 89)

add_executable(twinstep_probe
  main.cpp compare.cpp families.cpp gemms.cpp inputs.cpp results.cpp
  cooperation.cu floats.cu integers.cu tensor_cores.cu)
set_target_properties(twinstep_probe PROPERTIES
  CUDA_ARCHITECTURES 80 RUNTIME_OUTPUT_DIRECTORY ${TWINSTEP_LIB_DIR})
target_link_libraries(twinstep_probe PRIVATE twinstep_probe_fp8 CUDA::cudart CUDA::cublas)
