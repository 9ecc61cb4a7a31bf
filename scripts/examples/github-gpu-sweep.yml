# A GitHub Actions workflow for a self-hosted GPU runner. Copy it to .github/workflows/, and set the repository variables
# RSNA_FOLDER and RESULTS_FOLDER to paths on that runner.
name: sweep
on:
  workflow_dispatch:
    inputs:
      experiment:
        description: The directory under RESULTS_FOLDER. The same name resumes its sweeps, from any commit
        default: paper
        required: true
concurrency: sweep
permissions:
  contents: read
env:
  RSNA: ${{ vars.RSNA_FOLDER }}
  # Optional, for a PNG or JPEG copy of the data set.
  RSNA_IMAGES: ${{ vars.RSNA_IMAGES }}
  RSNA_SOURCE_SIZE: ${{ vars.RSNA_SOURCE_SIZE }}
  RSNA_METADATA: ${{ vars.RSNA_METADATA }}
jobs:
  smoke:
    runs-on: [self-hosted, linux]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Install cxrsev
        run: |
          scripts/install "$RUNNER_TOOL_CACHE/cxrsev"
          echo "$RUNNER_TOOL_CACHE/cxrsev/bin" >>"$GITHUB_PATH"
      - name: Train each backbone briefly
        run: scripts/examples/ci-sweep.sh --smoke "$RSNA" "$RUNNER_TEMP/smoke" --device cuda
  sweep:
    needs: smoke
    runs-on: [self-hosted, linux]
    timeout-minutes: 7200
    env:
      # The results must be outside the workspace, which actions/checkout cleans.
      RESULTS: ${{ vars.RESULTS_FOLDER }}/${{ inputs.experiment }}
    steps:
      - uses: actions/checkout@v4
      - name: Install cxrsev
        run: |
          scripts/install "$RUNNER_TOOL_CACHE/cxrsev"
          echo "$RUNNER_TOOL_CACHE/cxrsev/bin" >>"$GITHUB_PATH"
      - name: Sweep, and check the metrics
        run: scripts/examples/ci-sweep.sh "$RSNA" "$RESULTS" --device cuda
      # The weights are excluded, since `cxrsev report` does not need them.
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: results
          path: |
            ${{ env.RESULTS }}
            !${{ env.RESULTS }}/**/*.safetensors
