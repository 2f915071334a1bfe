twinstep_module(bundled
  SOURCES mlp/reference.cpp mlp/step.cu
  LIBRARIES CUDA::cublas
  DIRECTORY ${TWINSTEP_LIB_DIR})
target_include_directories(bundled_module PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
