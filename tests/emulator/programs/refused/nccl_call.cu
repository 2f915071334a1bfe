// LINK: nccl
// REFUSED: ncclGetUniqueId
#include <nccl.h>

int main() {
  ncclUniqueId id;
  return ncclGetUniqueId(&id);
}
