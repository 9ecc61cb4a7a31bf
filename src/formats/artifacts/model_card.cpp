#include "cxrsev/formats/artifacts/model_card.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"

namespace cxrsev {
namespace {

// The version covers the entire run directory. A new version requires a migration and a run under tests/stored/.
// Version 1 had only classification, and none of the keys that are optional below. Version 2 had no dense models.
// Version 3 had no rendering version, modalities or body regions.
constexpr int model_card_format_version = 4;

// Returns the task of a model.json that has no "task" key.
std::string infer_task_name(const ModelCard& card) {
  if (card.spec.dense) return "extent";
  if (!card.targets.empty()) return "regression";
  return card.classes.empty() ? "segmentation" : "classification";
}

ModelSpec parse_model_spec(const Json& document, const fs::path& path) {
  const Json& architecture = document.at("architecture");
  const Json& preprocessing = document.at("preprocessing");
  // The values are parsed as config options, so that a corrupt file fails the same range checks.
  Config config;
  for (const char* key : {"name", "head_layers", "head_width", "activation", "dropout"}) {
    set_config_option(config, fmt::format("model.{}", key), architecture.at(key), {}, path.string());
  }
  set_config_option(config, "data.image_size", preprocessing.at("image_size"), {}, path.string());
  const Json inputs = document.value("inputs", Json::object());
  return {.name = config.model.name,
          .image_size = config.data.image_size,
          .output_count = architecture.value("outputs", static_cast<int>(document.at("classes").size())),
          .head = config.model.head,
          .pixel_mean = preprocessing.at("mean"),
          .pixel_std = preprocessing.at("std"),
          .norm_epsilon = architecture.at("norm_epsilon"),
          .frozen = architecture.value("frozen", false),
          .lung_masked = preprocessing.value("lung_masked", false),
          .dense = architecture.value("dense", false),
          .encoder = architecture.value("encoder", ""),
          .fuses_mask = inputs.value("mask", false),
          .zone_embedding_dim = inputs.value("zone_width", 0)};
}

ModelCard parse_model_card(const Json& document, const fs::path& path) {
  ModelCard card{.spec = parse_model_spec(document, path),
                 .parameter_count = document.at("architecture").at("parameters"),
                 .gflops = document.at("architecture").at("gflops"),
                 .resized_size = document.at("preprocessing").at("resize"),
                 .full_precision = document.at("architecture").at("full_precision"),
                 .classes = {},
                 .positive_class = document.at("positive"),
                 .excluded_labels = document.at("labels_left_out"),
                 .data_hash = document.at("hashes").at("data"),
                 .split_hash = document.at("hashes").at("split"),
                 .initial_weights_hash = document.at("hashes").at("initial_weights")};
  for (const std::string name : document.at("classes")) card.classes.push_back({name, document.at("labels").at(name)});
  for (const Json& target : document.value("targets", Json::array())) {
    card.targets.push_back(
        {target.at("name"), target.at("mean"), target.at("std"), target.at("min"), target.at("max")});
  }
  const Json inputs = document.value("inputs", Json::object());
  // Before version 4, a regression run may have been trained on the CT slices of Per-COVID-19.
  if (!card.targets.empty()) card.image_domain.modalities.emplace_back("CT");
  card.image_domain = {
      .rendering_version = document["preprocessing"].value("rendering", card.image_domain.rendering_version),
      .modalities = inputs.value("modalities", card.image_domain.modalities),
      .body_regions = inputs.value("body_regions", card.image_domain.body_regions)};
  card.evidential = document.value("evidential", false);
  card.zone_embedding_source_hash = inputs.value("zone_source", "");
  card.area_thresholds = document.value("area_thresholds", std::vector<double>());
  card.task_name = document.value("task", infer_task_name(card));
  if (card.spec.zone_embedding_dim < 0)
    throw InputError("{} is corrupt: inputs.zone_width is {}, expected at least 0", path.string(),
                     card.spec.zone_embedding_dim);
  if (card.resized_size < card.spec.image_size || card.resized_size > 2 * card.spec.image_size) {
    throw InputError("{} is corrupt: preprocessing.resize is {}, expected 1 to 2 times the image_size of {}",
                     path.string(), card.resized_size, card.spec.image_size);
  }
  return card;
}

}  // namespace

Strings get_target_names(const ModelCard& card) {
  Strings names;
  for (const RegressionTarget& target : card.targets) names.push_back(target.name);
  return names;
}

ModelCard read_model_card(const fs::path& path) {
  const Json document = read_json(path);
  try {
    if (const Json& version = document.at("format_version");
        !version.is_number_integer() || version < 1 || version > model_card_format_version) {
      throw InputError("{} has format version {}, and this build of cxrsev reads up to version {}; update cxrsev",
                       path.string(), format_json(document["format_version"]), model_card_format_version);
    }
    return parse_model_card(document, path);
  } catch (const Json::exception& error) {
    throw InputError("{} is corrupt: {}", path.string(), error.what());
  }
}

void write_model_card(const fs::path& path, const ModelCard& card) {
  const ModelSpec& spec = card.spec;
  Json targets = Json::array();
  for (const auto& [name, mean, standard_deviation, min_value, max_value] : card.targets)
    targets.push_back(
        {{"name", name}, {"mean", mean}, {"std", standard_deviation}, {"min", min_value}, {"max", max_value}});
  Json labels = Json::object();
  for (const ClassDefinition& definition : card.classes) labels[definition.name] = definition.labels;
  Json document{
      {"format_version", model_card_format_version},
      {"architecture",
       {{"name", spec.name},
        {"encoder", spec.encoder},
        {"frozen", spec.frozen},
        {"dense", spec.dense},
        {"outputs", spec.output_count},
        {"head_layers", spec.head.layers},
        {"head_width", spec.head.width},
        {"activation", activation_names[static_cast<size_t>(spec.head.activation)]},
        {"dropout", spec.head.dropout},
        {"norm_epsilon", spec.norm_epsilon},
        {"full_precision", card.full_precision},
        {"parameters", card.parameter_count},
        {"gflops", card.gflops}}},
      {"classes", get_class_names(card.classes)},
      {"labels", labels},
      {"labels_left_out", card.excluded_labels},
      {"positive", card.positive_class},
      {"area_thresholds", card.area_thresholds},
      {"targets", targets},
      {"evidential", card.evidential},
      {"inputs",
       {{"mask", spec.fuses_mask},
        {"zone_width", spec.zone_embedding_dim},
        {"zone_source", card.zone_embedding_source_hash},
        {"modalities", card.image_domain.modalities},
        {"body_regions", card.image_domain.body_regions}}},
      {"preprocessing",
       {{"rendering", card.image_domain.rendering_version},
        {"resize", card.resized_size},
        {"interpolation", "bilinear"},
        {"image_size", spec.image_size},
        {"lung_masked", spec.lung_masked},
        {"mean", spec.pixel_mean},
        {"std", spec.pixel_std}}},
      {"hashes",
       {{"data", card.data_hash}, {"split", card.split_hash}, {"initial_weights", card.initial_weights_hash}}}};
  if (!card.task_name.empty() && card.task_name != infer_task_name(card)) document["task"] = card.task_name;
  write_json(path, document);
}

}  // namespace cxrsev
