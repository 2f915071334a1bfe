twinstep_module(linear_probe SOURCES linear_probe.cu)
twinstep_module(flat_buffer SOURCES flat_buffer.cu)

file(GLOB planted_sources CONFIGURE_DEPENDS planted/*.cu correct/*.cu)
twinstep_module(planted SOURCES ${planted_sources} LIBRARIES CUDA::cublas)
