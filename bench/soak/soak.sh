#!/usr/bin/env bash
# Many cases on correct targets, where any finding is a false alarm or a bug of our own.
set -euo pipefail

build=$1
cases=${2:-5000}
flags=(--cases "$cases" --corpus "$build/soak-corpus")
for module in planted linear_probe flat_buffer; do flags+=(--module "$build/modules/$module.so"); done

status=0
for seed in 1 2 3; do
  "$build/bin/twinstep" run mlp 'correct/*' linear_probe_fused bigram_flat --seed $seed "${flags[@]}" || status=$?
done
exit $status
