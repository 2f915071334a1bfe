#include "probes.hpp"

namespace twinstep::probe {

Family integer_family();
Family bit_family();
Family comparison_family();
Family single_family();
Family double_family();
Family half_family();
Family approximate_family();
Family conversion_family();
Family video_family();
Family sm_89_family();
Family sm_90_family();
Family warp_family();
Family barrier_family();
Family atomic_family();
Family memory_family();
Family mma_family();
Family wmma_family();
Family gemm_family();

std::vector<Family> all_families() {
  return {integer_family(), bit_family(),  comparison_family(),  single_family(),
          double_family(),  half_family(), approximate_family(), conversion_family(),
          video_family(),   warp_family(), barrier_family(),     atomic_family(),
          memory_family(),  mma_family(),  wmma_family(),        gemm_family(),
          sm_89_family(),   sm_90_family()};
}

}  // namespace twinstep::probe
