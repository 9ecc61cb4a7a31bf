// Tests how scripts/common.sh selects and creates the build environment, with mocks of nvidia-smi and micromamba.
#include "cli/cli_fixture.hpp"

namespace cxrsev {
namespace {

struct SelectionCase {
  std::string driver_version;
  std::string compute_capabilities;  // space-separated, in PCI order
  std::string variables;             // shell assignments
  std::string expected;              // the environment's name, or a substring of the error message
};

class BuildEnvironment : public CliTest {
 protected:
  void SetUp() override {
    // GPU i has the UUID GPU-abi0-ffff. The mock prints the queried fields, and rejects compute_cap before driver 510.
    write_mock("nvidia-smi", R"sh(
      [ -n "$DRIVER" ] || { echo "NVIDIA-SMI has failed because it couldn't communicate with the driver."; exit 9; }
      [ -n "$CAPABILITIES" ] || { echo "No devices were found"; exit 6; }
      fields=$(printf '%s\n' "$@" | sed -n 's/^--query-gpu=//p')
      case $fields in *compute_cap*)
        [ "${DRIVER%%.*}" -ge 510 ] || { echo 'Field "compute_cap" is not a valid field to query.'; exit 2; }
      esac
      set -f
      index=0
      for capability in $CAPABILITIES; do
        echo "$fields" | sed "s/,/, /g; s/index/$index/; s/uuid/GPU-ab${index}0-ffff/; s/driver_version/$DRIVER/
                              s|compute_cap|$capability|"
        index=$((index + 1))
      done)sh");
  }

  void write_mock(const std::string& name, const std::string& script) const {
    write_executable("bin/" + name, "#!/bin/sh\n" + script + "\n");
  }

  ProcessResult run_bash(const std::string& command, const std::string& variables) {
    temp_directory.write("command.sh", "set -euo pipefail\nsource \"$1/scripts/common.sh\"\n" + command + "\n");
    return run_process("command.sh \"$SOURCE\"",
                       "unset CXRSEV_ENV CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER; PROGRAM=bash\n"
                       "export PATH=\"$PWD/bin:$PATH\" XDG_CACHE_HOME=\"$PWD/cache\" " +
                           variables);
  }

  ProcessResult select_environment(const SelectionCase& test_case) {
    return run_bash("select_environment", fmt::format("DRIVER='{}' CAPABILITIES='{}' {}", test_case.driver_version,
                                                      test_case.compute_capabilities, test_case.variables));
  }

  void expect_selections(const std::vector<SelectionCase>& test_cases) {
    for (const SelectionCase& test_case : test_cases) {
      SCOPED_TRACE(fmt::format("driver '{}', compute capabilities '{}', variables '{}'", test_case.driver_version,
                               test_case.compute_capabilities, test_case.variables));
      const ProcessResult result = select_environment(test_case);
      EXPECT_EQ(result.exit_code, 0);
      EXPECT_EQ(result.stdout_text, test_case.expected + "\n");
      EXPECT_EQ(result.stderr_text, "");
    }
  }
};

TEST_F(BuildEnvironment, SelectsNewestCudaThatSupportsDriverAndAllGpus) {
  expect_selections({
      {"", "", "", "cpu"},
      {"580.65.06", "", "", "cpu"},
      {"580.65.06", "7.5", "", "cuda"},
      {"590.44.01", "9.0 10.0 12.0", "", "cuda"},
      {"575.57.08", "9.0", "", "cuda12"},
      {"525.60.13", "8.0", "", "cuda12"},
      {"525.105.17", "5.0", "", "cuda12"},
      {"580.65.06", "7.0", "", "cuda12"},
      {"580.65.06", "8.0 7.0", "", "cuda12"},
      {"580.65.06", "7.0 8.0", "", "cuda12"},
      {"580.65.06", "[N/A]", "", "cuda12"},
  });
}

TEST_F(BuildEnvironment, SelectsCpuIfNoGpuIsVisible) {
  for (const std::string devices : {"", "-1", "-1,0", "2", "NoDevFiles", "GPU-cd", "MIG-1234"}) {
    expect_selections({{"580.65.06", "7.5 7.0", "CUDA_VISIBLE_DEVICES=" + devices, "cpu"}});
  }
  expect_selections({{"470.256.02", "3.7", "CUDA_VISIBLE_DEVICES=", "cpu"}});
}

TEST_F(BuildEnvironment, ResolvesIndicesOnlyInPciOrder) {
  expect_selections({
      {"580.65.06", "7.0 8.0", "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=0", "cuda12"},
      {"580.65.06", "7.0 8.0", "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1", "cuda"},
      {"580.65.06", "7.0 8.0", "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES='1, 0'", "cuda12"},
      {"580.65.06", "7.0 8.0", "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1,-1,0", "cuda"},
      {"580.65.06", "7.0 8.0", "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1,2,0", "cuda"},
      {"580.65.06", "7.0 8.0", "CUDA_DEVICE_ORDER=FASTEST_FIRST CUDA_VISIBLE_DEVICES=1", "cuda12"},
      {"580.65.06", "7.0 8.0", "CUDA_VISIBLE_DEVICES=1", "cuda12"},
      {"580.65.06", "8.0 9.0", "CUDA_VISIBLE_DEVICES=1", "cuda"},
  });
}

TEST_F(BuildEnvironment, ResolvesGpuAndMigUuids) {
  expect_selections({
      {"580.65.06", "7.0 8.0", "CUDA_VISIBLE_DEVICES=GPU-ab00-ffff", "cuda12"},
      {"580.65.06", "7.0 8.0", "CUDA_VISIBLE_DEVICES=GPU-ab10-ffff", "cuda"},
      {"580.65.06", "7.0 8.0", "CUDA_VISIBLE_DEVICES=GPU-ab1", "cuda"},
      {"580.65.06", "7.0 8.0", "CUDA_VISIBLE_DEVICES=GPU-ab1,GPU-ab0", "cuda12"},
      {"580.65.06", "8.0 7.0", "CUDA_VISIBLE_DEVICES=GPU-ab", "cuda12"},
      {"580.65.06", "7.0 8.0", "CUDA_VISIBLE_DEVICES=MIG-1234", "cuda"},
      {"580.65.06", "7.0 8.0", "CUDA_VISIBLE_DEVICES=MIG-GPU-ab10-ffff/1/0", "cuda"},
      {"535.183.01", "8.0", "CUDA_VISIBLE_DEVICES=MIG-1234", "cuda12"},
  });
}

TEST_F(BuildEnvironment, CxrsevEnvOverridesDetection) {
  expect_selections({
      {"470.256.02", "3.7", "CXRSEV_ENV=cpu", "cpu"},
      {"", "", "CXRSEV_ENV=cuda", "cuda"},
      {"580.65.06", "9.0", "CXRSEV_ENV=cuda12", "cuda12"},
  });
}

TEST_F(BuildEnvironment, RejectsUnsupportedDriverOrGpu) {
  const std::vector<SelectionCase> test_cases{
      {"525.60.11", "8.0", "", "GPU 0 has driver 525.60.11 and compute capability 8.0"},
      {"470.256.02", "7.0", "", "GPU 0 has driver 470.256.02 and compute capability unknown"},
      {"535.183.01", "8.0 3.7", "", "GPU 1 has driver 535.183.01 and compute capability 3.7"},
  };
  for (const SelectionCase& test_case : test_cases) {
    const ProcessResult result = select_environment(test_case);
    EXPECT_EQ(result.exit_code, 1) << test_case.expected;
    EXPECT_EQ(result.stdout_text, "");
    EXPECT_THAT(result.stderr_text, AllOf(HasSubstr(test_case.expected), HasSubstr("CXRSEV_ENV=cpu")));
  }
}

TEST_F(BuildEnvironment, RejectsInvalidCxrsevEnv) {
  const ProcessResult result = run_bash("use_build_environment", "CXRSEV_ENV=lint");
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.stderr_text, HasSubstr("CXRSEV_ENV is 'lint', expected cpu, cuda or cuda12"));
}

TEST_F(BuildEnvironment, OverridesCudaVersionForSolver) {
  write_mock("micromamba", R"sh(
      for prefix; do :; done  # the last argument
      mkdir -p "$prefix"
      printf %s "$CONDA_OVERRIDE_CUDA" >cuda_version.txt)sh");
  for (const auto& [name, expected] : {std::pair{"cuda", "13.0"}, {"cuda12", "12.9"}, {"cpu", ""}}) {
    const ProcessResult result = run_bash(fmt::format("ensure_environment {}", name), "CONDA_OVERRIDE_CUDA=11.8");
    ASSERT_EQ(result.exit_code, 0) << result.stderr_text;
    EXPECT_EQ(temp_directory.read("cuda_version.txt"), expected) << name;
  }
}

}  // namespace
}  // namespace cxrsev
