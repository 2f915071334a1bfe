// NVIDIA's driver, which is loaded where there is one and never linked.
#pragma once

#include <core/text.hpp>

#include <cuda.h>
#include <dlfcn.h>

#include <stdexcept>

namespace twinstep {

/// Null where none is installed.
inline void* cuda_driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

template <class Function>
Function* find_function(void* library, const char* name) {
  void* const address = dlsym(library, name);
  if (address == nullptr) throw std::runtime_error(text("the CUDA library has no {}", name));
  return reinterpret_cast<Function*>(address);
}

#define TWINSTEP_QUOTED(name) #name
/// The header turns some names into those of their latest version, so the name is expanded first.
#define TWINSTEP_DRIVER(name) find_function<decltype(name)>(cuda_driver(), TWINSTEP_QUOTED(name))

}  // namespace twinstep
