// Tests index, augment and embed on data sets with severity scores.
#include "cli/workflows/severity_fixture.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"
#include "cxrsev/imaging/image.hpp"

namespace cxrsev {
namespace {

using SeverityData = SeverityTest;

TEST_F(SeverityData, IndexParsesRaloLayout) {
  prepare_ralo();
  const Table rows = read_output_table("ralo.csv");
  for (const auto& [column, cell] : {std::pair{"patient", "S3"},
                                     {"extent", "5.5"},
                                     {"extent_right", "3.5"},
                                     {"extent_left", "2"},
                                     {"extent_reader1", "5"},
                                     {"extent_reader2", "6"},
                                     {"opacity", "3"}}) {
    EXPECT_EQ(rows.get_column(column)[7], cell) << column;
  }
  const Strings& splits = rows.get_column("split");
  EXPECT_THAT(std::span(splits).subspan(40), testing::Each("test"));
  EXPECT_EQ(std::ranges::count(splits, "val"), 6);
  for (size_t row = 0; row < splits.size(); row += 2) EXPECT_EQ(splits[row], splits[row + 1]);
}

TEST_F(SeverityData, IndexRejectsInvalidInputOrOutput) {
  write_ralo();
  EXPECT_THAT(expect_rejection("index ralo --out ralo/test_ids.txt --force"), HasSubstr("also an input"));
  temp_directory.write("ralo/CXR_images_scored/60.png", "");
  EXPECT_THAT(expect_rejection("index ralo --out other.csv"), HasSubstr("has 60 records"));
}

TEST_F(SeverityData, AugmentTransformsMasksAndScoresWithImages) {
  prepare_ralo();
  EXPECT_EQ(run_and_parse_json("augment ralo.csv --masks masks --flip --swaps 1 --out augmented"),
            Json({{"images", 128}, {"flipped", 34}, {"swapped", 34}}));
  const Table rows = read_output_table("augmented/manifest.csv");
  ASSERT_EQ(rows.size(), 128);
  const auto read_pixels = [&](const char* column, size_t row) {
    return render_image(read_image(temp_directory / "augmented" / rows.get_column(column)[row]), image_size,
                        image_size);
  };
  const auto get_score = [&](const char* column, size_t row) { return read_required_numbers(rows, column)[row]; };
  for (size_t row = 60; row < rows.size(); row += 10) {
    const bool is_swapped = !rows.get_column("made_with")[row].empty();
    const size_t right_source_row = std::stoul(rows.get_column("made_from")[row]);
    const size_t left_source_row = is_swapped ? std::stoul(rows.get_column("made_with")[row]) : right_source_row;
    EXPECT_EQ(rows.get_column("split")[right_source_row] + rows.get_column("split")[left_source_row], "traintrain");
    EXPECT_EQ(get_score("extent_right", row), get_score(is_swapped ? "extent_right" : "extent_left", right_source_row));
    EXPECT_EQ(get_score("extent", row),
              get_score("extent_right", right_source_row) + get_score("extent_left", left_source_row));
    for (const char* column : {"path", "mask"}) {
      const std::array sources{read_pixels(column, right_source_row), read_pixels(column, left_source_row)};
      Pixels expected;
      for (int pixel_index = 0; pixel_index < image_size * image_size; ++pixel_index)
        expected.push_back(
            sources[2 * (pixel_index % image_size) / image_size]
                   [is_swapped ? pixel_index : pixel_index + image_size - 1 - 2 * (pixel_index % image_size)]);
      EXPECT_TRUE(read_pixels(column, row) == expected) << column << row;
    }
  }
}

TEST_F(SeverityData, AugmentedImagesMustStayInTrainSplit) {
  prepare_ralo();
  run_and_parse_json("augment ralo.csv --masks masks --flip --swaps 1 --out augmented");
  const Table rows = read_output_table("augmented/manifest.csv");
  EXPECT_THAT(expect_rejection("split augmented/manifest.csv --replace --out leaky.csv"), HasSubstr("split first"));
  Table leaking_manifest = rows;
  Strings splits = rows.get_column("split");
  splits[std::stoul(rows.get_column("made_from").back())] = "val";
  leaking_manifest.set_column("split", splits);
  write_csv(temp_directory / "augmented/leaky.csv", leaking_manifest);
  EXPECT_THAT(expect_rejection("train config.json --set data.manifest=augmented/leaky.csv --out run"),
              HasSubstr("both must be in the train split"));
}

TEST_F(SeverityData, AugmentRejectsInvalidInputOrOutput) {
  prepare_ralo();
  run_and_parse_json("augment ralo.csv --masks masks --flip --swaps 1 --out augmented");
  temp_directory.write("user/manifest.csv", "the user's text");
  EXPECT_THAT(expect_rejection("augment ralo.csv --flip --out user"), HasSubstr("is not identical to the new output"));
  EXPECT_THAT(expect_rejection("augment ralo.csv --masks masks --flip --swaps 2 --out augmented"),
              HasSubstr("is not identical to the new output"));
  EXPECT_THAT(expect_rejection("augment ralo.csv --masks ralo --flip --out new"), HasSubstr("is the image itself"));
}

TEST_F(SeverityData, EmbeddingsAreKeyedByAllInputs) {
  prepare_ralo();
  write_vlm();
  const std::string embed_command = "embed ralo.csv --masks masks --projector projector.gguf ";
  const auto count_cached_zones = [&](const std::string& extra_arguments) {
    return run_and_parse_json(embed_command + extra_arguments)["zones_from_cache"];
  };
  EXPECT_EQ(count_cached_zones("--model vlm.gguf --out zones.safetensors"), 0);
  EXPECT_EQ(count_cached_zones("--model vlm.gguf --out cached.safetensors"), 180);
  EXPECT_TRUE(temp_directory.read("cached.safetensors") == temp_directory.read("zones.safetensors"));
  temp_directory.write("prompts.json", R"({"lower": "Any effusion?"})");
  EXPECT_EQ(count_cached_zones("--model vlm.gguf --prompts prompts.json --out prompted.safetensors"), 120);
  write_tiny_language_model(temp_directory / "other.gguf", 2);
  EXPECT_EQ(count_cached_zones("--model other.gguf --out other.safetensors"), 0);

  EXPECT_THAT(expect_rejection("train config.json --set data.targets=opacty --out run"),
              HasSubstr("did you mean 'opacity'"));
  EXPECT_THAT(expect_rejection("train config.json --out run"), HasSubstr("cannot run without them"));
  run_and_parse_json("train config.json --set data.embeddings=zones.safetensors --out run");
  EXPECT_THAT(expect_rejection("predict run ralo.csv --masks masks --out p.csv"), HasSubstr("cannot run without them"));
  EXPECT_THAT(expect_rejection("predict run ralo.csv --masks masks --embeddings prompted.safetensors --out p.csv"),
              HasSubstr("different prompts"));
  fs::copy_file(temp_directory / "run/model.safetensors", temp_directory / "weights.safetensors");
  EXPECT_THAT(expect_rejection(embed_command + "--model vlm.gguf --out weights.safetensors"), HasSubstr("--force"));

  write_chest("ralo/CXR_images_scored/50.png", "masks/50.png", SyntheticChest(1, 1, 1000));
  EXPECT_THAT(expect_rejection("evaluate run --split test"),
              HasSubstr("'50' were computed from another image or mask"));
  EXPECT_EQ(count_cached_zones("--model vlm.gguf --out zones.safetensors"), 177);
  EXPECT_EQ(run_and_parse_json("evaluate run --split test")["images"], 20);
}

}  // namespace
}  // namespace cxrsev
