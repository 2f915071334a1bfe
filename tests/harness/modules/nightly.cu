// A target whose bug comes and goes with the variable NIGHT, and a kernel with a fate for each
// mutant.
#include <twinstep/twinstep.hpp>

#include <cstdlib>
#include <random>
#include <stdexcept>

using namespace twinstep;

TWINSTEP_REFERENCE(tripling, r) { r.output("y", 3 * r.input("x", {r.dim("N", 1, 64)})); }

__global__ void triple(float* y, const float* x, float factor, int count) {
  const int i = threadIdx.x;
  if (i >= count) return;
  if (count > 1000) {
    y[i] = x[i] * 5.0f + x[i + 1];  // line: never
    return;
  }
  y[i] = factor * x[i];  // line: product
}

namespace {

void launch(Step& s) {
  const char* const night = std::getenv("NIGHT");
  const std::string kind = night != nullptr ? night : "";
  if (kind == "markup") throw std::runtime_error("<script>alert(1)</script> ]]> & \x01 \xff");
  if (kind == "declines") s.decline("it is not its night");
  const bool wrong = kind == "wrong" || (kind == "flaky" && std::random_device()() % 4 == 0);
  triple<<<1, 64, 0, s.stream()>>>(s.output<float>("y"), s.input<float>("x"), wrong ? 4 : 3,
                                   s.dim("N"));
}

}  // namespace

TWINSTEP_TARGET(triples, "tripling").evaluate(launch);
TWINSTEP_TARGET("<b>&'triples", "tripling").evaluate(launch);
