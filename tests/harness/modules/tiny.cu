// Built in the ways that the emulator must refuse.
#include <twinstep/twinstep.hpp>

__global__ void copy(float* y, const float* x) { *y = *x; }

TWINSTEP_REFERENCE(same, r) { r.output("y", r.input("x", {1})); }

TWINSTEP_TARGET(sound, "same").evaluate([](twinstep::Step& s) {
  copy<<<1, 1>>>(s.output<float>("y"), s.input<float>("x"));
});
