// Tests that the first-use check and the emulator detect a defective kernel.
#include "ops/gpu/kernel_check.hpp"

#include <ATen/ATen.h>

#include "cxrsev/core/error.hpp"
#include "cxrsev/ops/fused_ops.hpp"
#include "ops/gpu/kernels/common.hpp"
#include "support/files.hpp"

namespace cxrsev::ops::gpu {
namespace {

using TensorVector = std::vector<at::Tensor>;

void compare_with_identity(const std::function<at::Tensor(const at::Tensor&)>& kernel) {
  compare_with_reference(
      {create_check_input({9}, at::kCPU, at::kBFloat16, 0)},
      [&](const TensorVector& x) { return TensorVector{kernel(x[0])}; },
      [](const TensorVector& x) { return TensorVector{x[0] * 1}; });
}

TEST(KernelCheck, RejectsWrongOutputWrongGradientAndNan) {
  const auto capture_check_error = [](const std::function<at::Tensor(const at::Tensor&)>& kernel) {
    return capture_error_message<Failure>([&] { compare_with_identity(kernel); });
  };
  EXPECT_THAT(capture_check_error([](const at::Tensor& x) { return x * 1.03; }), HasSubstr("output 0"));
  EXPECT_THAT(capture_check_error([](const at::Tensor& x) { return x * NAN; }), HasSubstr("output 0"));
  EXPECT_THAT(capture_check_error([](const at::Tensor& x) { return 2 * x - x.detach(); }),
              HasSubstr("the gradient of input 0"));
}

TEST(KernelCheck, RunsOnceAndWarnsOnceAboutAFailure) {
  const GpuEmulationGuard emulation;
  const at::NoGradGuard no_grad;
  int check_count = 0;
  const auto verify_scaling = [&](const char* name, double factor) {
    return verify_kernel(name, at::kCPU, at::kBFloat16, [&](c10::Device, at::ScalarType) {
      ++check_count;
      compare_with_identity([&](const at::Tensor& x) { return x * factor; });
    });
  };
  testing::internal::CaptureStderr();
  for (int i = 0; i < 2; ++i) {
    EXPECT_TRUE(verify_scaling("correct", 1));
    EXPECT_FALSE(verify_scaling("defective", 2));
  }
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_THAT(log, HasSubstr("the defective kernel failed its check in BFloat16 on cpu"));
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);
  EXPECT_EQ(check_count, 2);
}

TEST(Emulator, ReadsNanWithoutABarrierOrAWait) {
  alignas(16) const std::array<float, 4> source{1, 2, 3, 4};
  for (const int omitted_step : {0, 1, 2}) {
    float result = 0;
    emulate_kernel({.thread_count = 64}, sizeof source, [&](void* shared_memory) {
      if (get_thread_index() == 63) start_copy(shared_memory, source.data(), true);
      commit_copies();
      if (omitted_step != 1) wait_for_copies<0>();
      if (omitted_step != 2) synchronize_block();
      if (get_thread_index() == 0) result = load_aligned<float>(shared_memory);
    });
    EXPECT_EQ(std::isnan(result), omitted_step != 0) << omitted_step;
  }
}

TEST(Emulator, RejectsDivergentShuffleAndMisalignedLoad) {
  const auto capture_emulation_error = [](const std::function<void(void*)>& run_thread) {
    return capture_error_message<Failure>([&] { emulate_kernel({.thread_count = 32}, 32, run_thread); });
  };
  EXPECT_THAT(capture_emulation_error([](void*) {
                if (get_thread_index() < 5) shuffle_xor(1.0F, 1);
              }),
              HasSubstr("5 lanes"));
  EXPECT_THAT(capture_emulation_error([](void* memory) { load_floats<4>(static_cast<float*>(memory) + 1); }),
              HasSubstr("misaligned"));
}

}  // namespace
}  // namespace cxrsev::ops::gpu
