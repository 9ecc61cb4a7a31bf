#!/usr/bin/env bash
# Runs the severity paper's four sweeps of 24 trials on all local GPUs. Exits with code 3 if the metrics do not match
# the paper's. A second invocation with the same RESULTS_DIRECTORY resumes the first.
#
# Usage: ci-sweep.sh [--smoke] RSNA_DIRECTORY RESULTS_DIRECTORY [NAS_FLAG]...
#
# --smoke trains each backbone of each sweep for one epoch on a few images, and checks only the label statistics.
# For a PNG or JPEG copy of the data set, set RSNA_IMAGES and RSNA_SOURCE_SIZE as needed. The paper's tiers depend on
# sex, which those files lack, so RSNA_METADATA must then name a table with the columns id and sex.
set -euo pipefail
is_smoke_test=false
if [[ ${1:-} == --smoke ]]; then
  is_smoke_test=true
  shift
fi
rsna_directory=${1:?missing RSNA_DIRECTORY} results_directory=${2:?missing RESULTS_DIRECTORY}
shift 2

cxrsev --version
cxrsev annotate-extent --labels "$rsna_directory/stage_2_train_labels.csv" \
  --images "${RSNA_IMAGES:-$rsna_directory/stage_2_train_images}" \
  ${RSNA_SOURCE_SIZE:+"--source-size=$RSNA_SOURCE_SIZE"} ${RSNA_METADATA:+"--metadata=$RSNA_METADATA"} \
  --out "$results_directory/manifest.csv"
cxrsev stratify "$results_directory/manifest.csv" --out "$results_directory/tiers.csv"
# The paper splits by image, so its metrics can be checked only on such a split.
cxrsev split "$results_directory/tiers.csv" --group-by none --out "$results_directory/split.csv"
cxrsev report "$results_directory" --no-images --check configs/rsna/paper/expected.json --protocol labels

manifest=$results_directory/split.csv
if $is_smoke_test; then
  manifest=$results_directory/smoke.csv
  cxrsev sample "$results_directory/split.csv" --per-class 16 --out "$manifest"
  set -- --set train.epochs=1 --set train.lr=5e-5 --set train.weight_decay=0.01 "$@"
fi
for task in tier1 tier2 tier3 binary; do
  cxrsev nas "configs/rsna/paper/sweep-$task.json" --set "data.manifest=$manifest" \
    --out "$results_directory/$task" "$@"
done
$is_smoke_test ||
  cxrsev report "$results_directory" --no-images --check configs/rsna/paper/expected.json --protocol sweeps
