// Reads and writes model.json, which holds everything except the weights that inference requires.
#pragma once

#include <string>
#include <vector>

#include "cxrsev/formats/artifacts/model_spec.hpp"
#include "cxrsev/formats/config/config.hpp"

namespace cxrsev {

// Records how the training images were rendered, and their modalities and body regions.
struct TrainingImageDomain {
  int rendering_version = 1;
  Strings modalities{"radiograph"};  // values of ImageDomain::modality
  Strings body_regions{"chest"};
};

// Holds the name of a target column and its statistics over the training split.
struct RegressionTarget {
  std::string name;
  double mean = 0;
  double standard_deviation = 1;
  double min_value = 0;
  double max_value = 0;
};

struct ModelCard {
  ModelSpec spec;
  int64_t parameter_count = 0;
  double gflops = 0;  // multiply-adds for one image, in billions

  int resized_size = 0;  // in pixels, before the center crop to spec.image_size
  bool full_precision = false;
  TrainingImageDomain image_domain;

  std::vector<ClassDefinition> classes;
  std::string positive_class;
  Strings excluded_labels;

  std::string data_hash;   // hash of the images and their targets
  std::string split_hash;  // hash of the ids of the train and val splits
  std::string initial_weights_hash;

  std::vector<RegressionTarget> targets;
  bool evidential = false;
  std::string zone_embedding_source_hash;  // ZoneEmbeddings::source of the training embeddings
  std::vector<double> area_thresholds;     // extent task: the minimum area of the third and later classes

  // TaskDefinition::name. model.json has a "task" key only if the other keys imply a different task.
  std::string task_name;
};

Strings get_target_names(const ModelCard& card);

// Throws an InputError if the file is malformed or has a newer format version. Consistency with the architecture and
// the task is checked by load_model_card() in engine/tasks/task.hpp.
ModelCard read_model_card(const fs::path& path);
void write_model_card(const fs::path& path, const ModelCard& card);

}  // namespace cxrsev
