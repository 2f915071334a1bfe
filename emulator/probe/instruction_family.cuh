// A family of instructions is a function that lists its probes as PTX text. Compiled for the device
// it runs them, a sample in each thread; compiled for the host it describes them.
//
// The text reads the operands x, y and z, and writes the result r, each at any width: x16, x32,
// x64. x0 and x1 are the halves of x64. It may use the predicates p and q, the 32-bit registers t0
// to t23, 32 bytes of global memory at g, and 16 bytes of shared memory at s. The memory of a
// warp's lanes is contiguous, and starts at warp_g and warp_s.
#pragma once

#include "device_buffer.hpp"

namespace twinstep::probe {

struct Runner {
  std::vector<Probe>* described;
  const std::uint64_t* inputs;
  std::uint64_t* results;
  std::uint64_t global, warp_global;
  unsigned shared, warp_shared;
};

#define PROBE_OPERAND(name, source)                                          \
  ".reg .b16 " name "16; .reg .b32 " name "32, " name "<2>; .reg .b64 " name \
  "64;"                                                                      \
  "mov.b64 " name "64, " source "; mov.b64 {" name "0, " name "1}, " source  \
  ";"                                                                        \
  "mov.b32 " name "32, " name "0; cvt.u16.u32 " name "16, " name "0;\n"

#ifdef __CUDA_ARCH__
#define PROBE(text, ...)                                                                          \
  asm volatile("{\n" PROBE_OPERAND("x", "%1") PROBE_OPERAND("y", "%2") PROBE_OPERAND("z", "%3") \
               ".reg .b16 r16; .reg .b32 r32, t<24>, s, warp_s; .reg .b64 r64, g, warp_g;" \
               ".reg .pred p, q; mov.b16 r16, 0; mov.b32 r32, 0; mov.b64 r64, 0;" \
               "mov.b64 g, %4; mov.b64 warp_g, %5; mov.b32 s, %6; mov.b32 warp_s, %7;\n" text ";\n" \
               "cvt.u32.u16 t0, r16; or.b32 r32, r32, t0; cvt.u64.u32 x64, r32;" \
               "or.b64 %0, r64, x64;\n}" \
               : "=l"(*runner.results) \
               : "l"(runner.inputs[0]), "l"(runner.inputs[samples]), "l"(runner.inputs[2 * samples]), \
                 "l"(runner.global), "l"(runner.warp_global), "r"(runner.shared), "r"(runner.warp_shared) \
               : "memory"); \
  __syncwarp();                                                                                   \
  runner.inputs += operands * samples;                                                            \
  runner.results += samples
#else
/// After the text come the probe's `Inputs` and its `Rule`.
#define PROBE(text, ...) runner.described->push_back({text, __VA_ARGS__})
#endif

#define ON_BITS(text) PROBE(text, {}, {})
/// Floating-point inputs of one format, and an exact result of another.
#define FROM(from, to, text) PROBE(text, {Format::from}, {Format::to})

/// Defines `Family function()` from the list of probes that follows it.
#define INSTRUCTION_FAMILY(function, title, architecture)                         \
  struct function##_list {                                                        \
    static __host__ __device__ void run(Runner& runner);                          \
  };                                                                              \
  Family function() { return make_family<function##_list>(title, architecture); } \
  __host__ __device__ void function##_list::run(Runner& runner)

constexpr int threads_per_block = 64;
constexpr int scratch_words = 4;

template <typename List>
__global__ void run_list(const std::uint64_t* inputs, std::uint64_t* results,
                         std::uint64_t* scratch) {
  __shared__ alignas(32) uint4 shared[threads_per_block];
  const unsigned sample = blockIdx.x * threads_per_block + threadIdx.x;
  const unsigned lane = threadIdx.x % 32;
  Runner runner = {nullptr,
                   inputs + sample,
                   results + sample,
                   __cvta_generic_to_global(scratch + sample * scratch_words),
                   __cvta_generic_to_global(scratch + (sample - lane) * scratch_words),
                   static_cast<unsigned>(__cvta_generic_to_shared(shared + threadIdx.x)),
                   static_cast<unsigned>(__cvta_generic_to_shared(shared + threadIdx.x - lane))};
  List::run(runner);
}

template <typename List>
Family make_family(const char* name, int architecture) {
  Family family{name, architecture, {}, {}};
  Runner describer = {&family.probes, nullptr, nullptr, 0, 0, 0, 0};
  List::run(describer);
  family.run = [name](const Words& words) {
    const DeviceBuffer inputs(words);
    const DeviceBuffer results{Words(words.size() / operands)};
    const DeviceBuffer scratch{Words(samples * scratch_words)};
    run_list<List><<<samples / threads_per_block, threads_per_block>>>(
        inputs.data(), results.data(), scratch.data());
    return results.read(name);
  };
  return family;
}

}  // namespace twinstep::probe
