#include "cxrsev/engine/device/graphed_step.hpp"

#include "cxrsev/engine/data/image_store.hpp"
#include "cxrsev/engine/device/device.hpp"
#include "support/generated_data.hpp"
#include "support/tensors.hpp"

namespace cxrsev {
namespace {

TEST(GraphedStep, MatchesDirectCallsAcrossInputsSeedsAndShapes) {
  const DedicatedStreamGuard stream(get_test_device());
  at::Generator generator = at::globalContext().defaultGenerator(get_test_device()).clone();
  const at::Tensor call_count = at::zeros({}, get_test_device());
  const GraphedStep::StepFunction step_function = [&](const GraphedStep::Tensors& inputs) {
    call_count.add_(1);
    return inputs[0] * 2 + at::rand(inputs[0].sizes(), generator, inputs[0].options());
  };
  GraphedStep graphed_step(step_function, generator);
  for (int i = 0; i < 12; ++i) {
    const at::Tensor input = create_seeded_tensor(std::to_string(i), {i == 5 ? 3 : 4}).to(get_test_device());
    generator.set_current_seed(i);
    const at::Tensor graphed_output = graphed_step({input}).clone();
    generator.set_current_seed(i);
    EXPECT_TRUE(graphed_output.equal(step_function({input}))) << i;
  }
  EXPECT_EQ(call_count.item<float>(), 24);
}

TEST(GraphedStep, ContinuesWithoutAGraphAfterAFailedCapture) {
  if (!at::hasCUDA()) GTEST_SKIP() << "needs a GPU";
  const DedicatedStreamGuard stream(get_test_device());
  at::Generator generator = at::globalContext().defaultGenerator(get_test_device()).clone();
  testing::internal::CaptureStderr();
  // The first step function synchronizes, which invalidates the capture; the second must still be captured afterwards.
  for (const bool should_synchronize : {true, false}) {
    int host_call_count = 0;
    const at::Tensor device_call_count = at::zeros({}, get_test_device());
    const GraphedStep::StepFunction step_function = [&](const GraphedStep::Tensors& inputs) {
      ++host_call_count;
      device_call_count.add_(1);
      const at::Tensor noise = at::rand(inputs[0].sizes(), generator, inputs[0].options());
      return should_synchronize ? noise + inputs[0].sum().item<float>() : noise + inputs[0].sum();
    };
    GraphedStep graphed_step(step_function, generator);
    for (int step = 0; step < 6; ++step) {
      const at::Tensor input = at::rand({4}, get_test_device());  // from the default generator
      generator.set_current_seed(step);
      const at::Tensor output = graphed_step({input}).clone();
      generator.set_current_seed(step);
      EXPECT_TRUE(output.equal(at::rand({4}, generator, input.options()) + input.sum())) << step;
    }
    EXPECT_EQ(device_call_count.item<float>(), 6);
    EXPECT_EQ(host_call_count, should_synchronize ? 7 : 3);
  }
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("capture failed"));
}

TEST(ImageStore, ResidentAndStreamedBatchesMatchTheCache) {
  const TemporaryDirectory temp_directory;
  const TrainingData data = generate_classification_data(temp_directory.path(), 9, 150, 1);
  const RowIndices row_indices{149, 0, 64, 63, 64};
  for (const bool resident : {false, true}) {
    const at::Tensor batch = ImageStore(data.train.images, 9, get_test_device(), resident)
                                 .load_batch({row_indices, get_test_device()})
                                 .cpu();
    for (size_t i = 0; i < row_indices.size(); ++i) {
      EXPECT_TRUE(batch[i].flatten().equal(at::tensor(generate_test_image(row_indices[i], 9), at::kByte)));
    }
  }
  EXPECT_EQ(ImageStore::fits_on_device(get_test_device(), 150, 9), at::hasCUDA());
  EXPECT_FALSE(ImageStore::fits_on_device(get_test_device(), 100'000'000, 512));
}

TEST(ImageStore, ConcurrentStoresShareOneResidentCopy) {
  const TemporaryDirectory temp_directory;
  const TrainingData data = generate_classification_data(temp_directory.path(), 9, 3, 1);
  const RowIndices row_indices{2};
  const auto load_with_new_store = [&] {
    return ImageStore(data.train.images, 9, get_test_device(), true).load_batch({row_indices, get_test_device()});
  };
  {
    const ImageStore first_store(data.train.images, 9, get_test_device(), true);
    fs::resize_file(data.train.images[0].segment_path(), 0);  // any further read of the cache fails
    EXPECT_TRUE(load_with_new_store().cpu().flatten().equal(at::tensor(generate_test_image(2, 9), at::kByte)));
  }
  EXPECT_THROW(load_with_new_store(), InputError);
}

}  // namespace
}  // namespace cxrsev
