// Defines the severity regression tests' fixture, which writes synthetic RALO and Per-COVID-19 data with lung masks.
#pragma once

#include "cli/cli_fixture.hpp"
#include "cxrsev/core/random.hpp"
#include "cxrsev/imaging/writers.hpp"
#include "support/tiny_vlm.hpp"

namespace cxrsev {

// A synthetic radiograph with two dark rectangles as lungs. A score, from 0 to 4, is the number of quarters of that
// lung that are opaque, counted from its base.
struct SyntheticChest {
  static constexpr int image_size = 64;

  Pixels pixels = Pixels(static_cast<size_t>(image_size) * image_size);
  Pixels mask = pixels;

  SyntheticChest(int right_score, int left_score, uint64_t seed) {
    Random random(seed);
    const int top = 6 + static_cast<int>(random.uniform_index(6));
    for (int pixel_index = 0; pixel_index < image_size * image_size; ++pixel_index) {
      const int lung_row = pixel_index / image_size - top;
      const int midline_distance = std::abs(2 * (pixel_index % image_size) - image_size + 1) / 2;
      mask[pixel_index] = lung_row >= 0 && lung_row < 40 && midline_distance > 4 && midline_distance < 24 ? 255 : 0;
      const int lung_intensity =
          lung_row >= 40 - 10 * (pixel_index % image_size < image_size / 2 ? right_score : left_score) ? 130 : 30;
      pixels[pixel_index] = random.uniform_index(20) + (mask[pixel_index] > 0 ? lung_intensity : 220);
    }
  }
};

class SeverityTest : public CliTest {
 protected:
  static constexpr int image_size = SyntheticChest::image_size;

  void write_chest(const fs::path& image_file, const fs::path& mask_file, const SyntheticChest& chest) const {
    temp_directory.write(image_file, encode_png(chest.pixels, image_size));
    temp_directory.write(mask_file, encode_png(chest.mask, image_size));
  }

  // Writes 60 images of 30 patients in the RALO layout. The last 20 images are the test split. The second reader scores
  // the right lung 1 higher than the first.
  void write_ralo() const {
    const std::string score_columns =
        "Right GEOGRAPHIC,Right OPACITY,Left GEOGRAPHIC,Left OPACITY,Total GEOGRAPHIC,Total OPACITY,Notes";
    std::string csv = fmt::format("0,1,geo,opac\nSubject_ID,Exam_DateTime,{},{}\n", score_columns, score_columns);
    std::string test_ids;
    for (int i = 0; i < 60; ++i) {
      const int right_score = i % 4;
      const int left_score = i % 5;
      write_chest(fmt::format("ralo/CXR_images_scored/{}.png", i), fmt::format("masks/{}.png", i),
                  SyntheticChest(right_score, left_score, i));
      csv += fmt::format("S{},2020,{},1,{},{},{},{},\"two\nlines\",{},1,{},{},{},{},\n", i / 2, right_score, left_score,
                         left_score, right_score + left_score, 1 + left_score, right_score + 1, left_score, left_score,
                         right_score + 1 + left_score, 1 + left_score);
      if (i >= 40) test_ids += fmt::format("{}\n", i);
    }
    temp_directory.write("ralo/ralo-dataset-metadata.csv", csv);
    temp_directory.write("ralo/test_ids.txt", test_ids);
  }

  // Writes 12 CT slices for each split, in the Per-COVID-19 layout.
  void write_per_covid() const {
    for (const std::string split : {"Train", "Val", "Test"}) {
      std::string csv;
      for (int i = 0; i < 12; ++i) {
        write_chest(fmt::format("ct/{}/Image_{:04}.png", split, i),
                    fmt::format("masks/{}-Image_{:04}.png", to_lower(split), i),
                    SyntheticChest(i % 5, i % 5, derive_seed(i, split)));
        csv += fmt::format("Image_{:04}.png,{}.0,{}\n", i, 25 * (i % 5), i / 3);
      }
      temp_directory.write("ct/" + split + ".csv", csv);
    }
  }

  void write_vlm() const {
    write_tiny_language_model(temp_directory / "vlm.gguf", 1);
    write_tiny_projector(temp_directory / "projector.gguf");
  }

  // Writes and indexes the RALO data, and writes config.json for a very small tmf_rse model.
  void prepare_ralo() {
    write_ralo();
    run_and_parse_json("index ralo --out ralo.csv");
    temp_directory.write("config.json", R"({
      "data": {"manifest": "ralo.csv", "image_size": 32, "targets": ["extent"], "masks": "masks"},
      "model": {"name": "tmf_rse", "encoder": "vit_micro_8", "weights": "none"},
      "train": {"epochs": 1}})");
  }

  const std::string small_model_flags =
      "--set encoder=vit_micro_8 --set weights=none --set side=32 --set epochs=2 --out out";
};

}  // namespace cxrsev
