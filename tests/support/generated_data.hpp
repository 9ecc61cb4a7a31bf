// Generates synthetic training data without an image decoding library.
#pragma once

#include <fmt/format.h>

#include "cxrsev/core/random.hpp"
#include "cxrsev/engine/training/training.hpp"

namespace cxrsev {

// Returns uniform noise. The upper half is brighter if `index` is odd.
inline Pixels generate_test_image(size_t index, int image_size) {
  Random random(index);
  Pixels pixels(static_cast<size_t>(image_size) * image_size);
  for (size_t i = 0; i < pixels.size(); ++i) {
    pixels[i] = random.uniform_index(150) + (index % 2 == 1 && 2 * i < pixels.size() ? 80 : 0);
  }
  return pixels;
}

inline TrainingData generate_classification_data(const fs::path& cache_directory, int image_size, size_t train_count,
                                                 size_t val_count) {
  const auto create_hash = [](size_t i) { return Digest{.high = 0, .low = i}; };
  ImageCache cache(cache_directory, image_size, 0);
  ImageCache::Writer writer(cache);
  for (size_t i = 0; i < train_count + val_count; ++i) writer.add(create_hash(i), generate_test_image(i, image_size));
  const auto cached_images = writer.commit();

  TrainingData data;
  data.classes = {{"normal", {"normal"}}, {"bright", {"bright"}}};
  data.positive_class = "bright";
  data.train.rows = data.val.rows = Table({"id", "label", "split", "hash"});
  for (size_t i = 0; i < train_count + val_count; ++i) {
    LabeledImages& images = i < train_count ? data.train : data.val;
    images.rows.add_row(
        {std::to_string(i), data.classes[i % 2].name, i < train_count ? "train" : "val", create_hash(i).to_hex()});
    images.images.push_back(cached_images.at(create_hash(i)));
  }
  return data;
}

// Generates images whose lung mask is a bright horizontal band at one of four offsets. The target `depth` is the index
// of that offset. The target `hidden` is encoded only in the first zone's embedding.
inline TrainingData generate_lung_regression_data(const fs::path& cache_directory, int image_size, size_t train_count,
                                                  size_t val_count) {
  TrainingData data{.targets = {{"depth", 1.5, 1, 0, 3}, {"hidden", 1, 1, 0, 2}},
                    .zone_embedding_dim = 4,
                    .hashed_columns = {"hash"}};
  data.train.rows = data.val.rows = Table({"id", "depth", "hidden", "split", "hash"});
  ImageCache cache(cache_directory, image_size, 1);
  ImageCache::Writer writer(cache);
  for (size_t i = 0; i < train_count + val_count; ++i) {
    Pixels pixels = generate_test_image(2 * i, image_size);
    Pixels mask(pixels.size());
    for (size_t pixel_index = i % 4 * mask.size() / 8; pixel_index < (3 + i % 4) * mask.size() / 8; ++pixel_index) {
      mask[pixel_index] = 255;
      pixels[pixel_index] += 100;
    }
    writer.add({0, i}, pixels);
    writer.add({1, i}, mask);
  }
  const auto cached_images = writer.commit();
  for (size_t i = 0; i < train_count + val_count; ++i) {
    LabeledImages& images = i < train_count ? data.train : data.val;
    const size_t hidden_target = Random(i + 1000).uniform_index(3);
    images.rows.add_row({std::to_string(i), std::to_string(i % 4), std::to_string(hidden_target),
                         i < train_count ? "train" : "val", Digest{0, i}.to_hex()});
    images.images.push_back(cached_images.at({0, i}));
    images.masks.push_back(cached_images.at({1, i}));
    for (size_t embedding_index = 0; embedding_index < 12; ++embedding_index)
      images.zone_embeddings.push_back(embedding_index == hidden_target ? 1 : 0);
  }
  return data;
}

}  // namespace cxrsev
