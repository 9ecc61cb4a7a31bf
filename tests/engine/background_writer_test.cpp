#include "engine/training/background_writer.hpp"

#include <ATen/ATen.h>

#include <latch>

#include "support/files.hpp"
#include "support/seeded_tensors.hpp"

namespace cxrsev {
namespace {

TEST(BackgroundWriter, WritesSnapshotsInOrderWhileTheTensorsChange) {
  const at::Tensor tensor = at::zeros({}, get_test_device());
  std::latch has_changed(1);
  std::vector<float> written_values;
  {
    BackgroundWriter writer(true);
    for (int i = 0; i < 3; ++i) {
      writer.submit({{"x", tensor}}, [&](const TensorMap& snapshot) {
        has_changed.wait();
        written_values.push_back(snapshot.at("x").item<float>());
      });
      tensor.add_(1);
      if (i == 0) has_changed.count_down();
    }
  }
  EXPECT_THAT(written_values, ElementsAre(0, 1, 2));
}

TEST(BackgroundWriter, ReportsAFailedWriteBeforeStartingTheNext) {
  BackgroundWriter writer(true);
  bool has_written = false;
  writer.submit({}, [](const TensorMap&) { throw Failure("the disk is full"); });
  EXPECT_EQ(capture_error_message<Failure>([&] { writer.submit({}, [&](const TensorMap&) { has_written = true; }); }),
            "the disk is full");
  writer.wait();
  EXPECT_FALSE(has_written);
}

}  // namespace
}  // namespace cxrsev
