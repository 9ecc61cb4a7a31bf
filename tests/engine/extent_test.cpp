#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <cmath>

#include "cxrsev/engine/tasks/objective.hpp"
#include "cxrsev/engine/training/lr_scheduler.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/models/registry.hpp"
#include "cxrsev/models/weights/pretrained.hpp"

namespace cxrsev {
namespace {

ModelCard create_extent_model_card(const std::string& name, int image_size) {
  ModelCard card{
      .spec = {.name = name, .image_size = image_size, .output_count = ModelSpec::dense_output_count, .dense = true},
      .resized_size = image_size,
      .area_thresholds = {60'000, 140'000},
      .task_name = "extent"};
  for (const std::string& label : graded_labels) card.classes.push_back({label, {label}});
  return card;
}

TEST(Extent, TierProbabilitiesFollowTheLogisticAreaDistribution) {
  // These outputs give a uniform map of 0.1, an opacity probability of 0.5, and a logistic scale of 0.1 + ln(2) / 2.
  const double map_logit = std::log(0.1 / 0.9);
  const at::Tensor outputs = at::tensor({map_logit + 3, -map_logit, 0.0, 0.0}).to(at::kFloat).expand({1, 4, 4, 4});
  const auto objective = create_objective(create_extent_model_card("resnet18", 64));
  const at::Tensor probabilities_and_area = objective->reduce_outputs(outputs, {}, {})[0].exp();
  const double area = 0.1 * 1024 * 1024;
  const auto compute_cdf = [&](double bound) {
    return 1 / (1 + std::pow(area / bound, 1 / (0.1 + std::numbers::ln2 / 2)));
  };
  const at::Tensor expected =
      at::tensor({1.0, compute_cdf(60'000), compute_cdf(140'000) - compute_cdf(60'000), 1 - compute_cdf(140'000)}) / 2;
  EXPECT_TRUE(probabilities_and_area.narrow(0, 0, 4).allclose(expected.to(at::kFloat), 1e-4));
  EXPECT_NEAR(probabilities_and_area[4].item<double>(), area, 1);

  const at::Tensor large_outputs = 20 * at::randn({500, 4, 4, 4});
  const at::Tensor target_mask = at::rand({500, 1, 64, 64}).round();
  const at::Tensor reduced_outputs =
      objective->reduce_outputs(large_outputs, target_mask, objective->compute_losses(large_outputs, {}, target_mask));
  EXPECT_TRUE(reduced_outputs.isfinite().all().item<bool>());
  EXPECT_TRUE(reduced_outputs.narrow(1, 0, 4).exp().sum(1).allclose(at::ones({500}), 1e-3));
}

TEST(SlowExtent, EveryBackboneOutputsAMapAndHasFiniteGradients) {
  for (const std::string& name : list_model_names()) {
    if (get_model_traits(name).is_segmentation || get_model_traits(name).is_multimodal || name.starts_with("vit_l"))
      continue;
    const ModelCard card = create_extent_model_card(name, name.starts_with("dinov2") ? 112 : 128);
    const auto model = create_random_init_model(card.spec, 0);
    const at::Tensor images = at::rand({2, 1, card.resized_size, card.resized_size});
    const at::Tensor outputs = model->forward(images, {});
    ASSERT_EQ(outputs.dim(), 4) << name;
    const auto objective = create_objective(card);
    EXPECT_GT(objective->compute_pixel_maps(outputs).size(3), 1) << name;
    objective->compute_losses(outputs, {}, images.round()).sum().backward();
    for (const auto& item : model->named_parameters()) {
      EXPECT_TRUE(item.value().grad().defined() && item.value().grad().isfinite().all().item<bool>())
          << name << ' ' << item.key();
    }
  }
}

TEST(ViewBalance, EachLabelFollowsTheOverallViewDistribution) {
  Strings labels;
  Strings views;
  for (const auto& [label, view, count] :
       {std::tuple{"normal", "PA", 5400}, {"normal", "AP", 600}, {"abnormal", "PA", 200}, {"abnormal", "AP", 1800}}) {
    labels.insert(labels.end(), count, label);
    views.insert(views.end(), count, view);
  }
  for (const bool balance_labels : {false, true}) {
    std::map<std::string, double> sample_counts;
    for (const size_t row :
         sample_epoch_indices({.balanced_sampling = balance_labels, .view_balanced = true}, 0, labels, views)) {
      ++sample_counts[labels[row]];
      ++sample_counts[labels[row] + views[row]];
    }
    EXPECT_NEAR(sample_counts["abnormal"] / 8000, balance_labels ? 0.5 : 0.25, 0.02);
    for (const std::string label : {"normal", "abnormal"})
      EXPECT_NEAR(sample_counts[label + "AP"] / sample_counts[label], 0.3, 0.03);
  }
}

}  // namespace
}  // namespace cxrsev
