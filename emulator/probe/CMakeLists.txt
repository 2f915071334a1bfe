# An ordinary CUDA program, linked to the real libraries: `twinstep exec` binds it to the emulator.
foreach(architecture 89 90)
  add_library(twinstep_probe_${architecture} OBJECT sm_${architecture}.cu)
  set_target_properties(twinstep_probe_${architecture} PROPERTIES CUDA_ARCHITECTURES ${architecture})
endforeach()

add_executable(twinstep_probe
  main.cpp compare.cpp families.cpp gemms.cpp inputs.cpp results.cpp
  cooperation.cu floats.cu integers.cu tensor_cores.cu video.cu)
set_target_properties(twinstep_probe PROPERTIES
  CUDA_ARCHITECTURES 80 RUNTIME_OUTPUT_DIRECTORY ${TWINSTEP_LIB_DIR})
target_link_libraries(twinstep_probe PRIVATE twinstep_probe_89 twinstep_probe_90 CUDA::cudart CUDA::cublas)
