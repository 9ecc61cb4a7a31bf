// Tests the explain command, which computes saliency maps.
#include "cli/cli_fixture.hpp"
#include "cxrsev/formats/tables/boxes.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/imaging/image.hpp"
#include "cxrsev/imaging/writers.hpp"

namespace cxrsev {
namespace {

// The images are 192 x 96 pixels, and only the positive ones have a bright patch. Each mask covers the left half
// of its image, with the label values 9 and 1.
class Explain : public CliTest {
 protected:
  static constexpr int image_height = 96;
  static constexpr int image_width = 192;

  static std::string encode_test_image(uint8_t background, const std::vector<std::pair<Box, int>>& patches) {
    Pixels pixels(size_t{image_height} * image_width, background);
    for (const auto& [box, intensity] : patches) {
      for (int y = 0; y < box.height; ++y)
        std::fill_n(&pixels[static_cast<size_t>((box.y + y) * image_width + box.x)], static_cast<int>(box.width),
                    intensity);
    }
    return encode_png(pixels, image_height);
  }

  void SetUp() override {
    Table manifest({"id", "path", "label", "split", "boxes"});
    for (int i = 0; i < 64; ++i) {
      const bool is_positive = i % 2 == 1;
      const double top = i % 4 == 1 ? 8 : 56;
      const std::string name = fmt::format("{}.png", i);
      temp_directory.write("images/" + name, encode_test_image(20 + i, {{{16, top, 64, 32}, is_positive ? 250 : 20 + i},
                                                                        {{176, 0, 16, image_height}, 0}}));
      temp_directory.write("masks/" + name,
                           encode_test_image(0, {{{0, 0, 48, image_height}, 9}, {{48, 0, 48, image_height}, 1}}));
      manifest.add_row({std::to_string(i), "images/" + name, is_positive ? "ill" : "normal", i < 56 ? "train" : "val",
                        is_positive ? fmt::format("16 {} 64 32", top) : ""});
    }
    write_csv(temp_directory / "m.csv", manifest);
    temp_directory.write("config.json", R"({
      "data": {"manifest": "m.csv", "image_size": 20, "resize_factor": 1.1}, "model": {"name": "vit_micro_8", "weights": "none"},
      "augment": {"flip": false}, "train": {"epochs": 2, "batch_size": 4, "lr": 1e-4, "precision": "fp32", "select_by": "loss"}})");
  }
};

TEST_F(Explain, LocalizesPatchInSourceCoordinates) {
  run_and_parse_json("train config.json --set model.name=resnet18 --set data.image_size=128 --out run");
  fs::remove(temp_directory / "masks/56.png");
  const Json summary = run_and_parse_json("explain run m.csv --class ill --masks masks --out saliency");
  EXPECT_EQ(summary["lungs"]["images"], 7);
  EXPECT_EQ(summary["boxes"]["images"], 4);
  EXPECT_GT(summary["boxes"]["metrics"]["share_inside"]["value"], 0.2) << summary;
  EXPECT_NEAR(summary["boxes"]["metrics"]["chance"]["value"], 1.0 / 9, 0.005);
  EXPECT_NEAR(summary["lungs"]["metrics"]["chance"]["value"], 0.5, 0.005);
  const Table saliency_table = read_output_table("saliency/heat-maps.csv");
  for (const auto& [row, top] : {std::pair(1, 8), {3, 56}}) {
    EXPECT_NEAR(saliency_table.parse_numeric_column("peak_x")[row].value_or(-1), 48, 48);
    EXPECT_NEAR(saliency_table.parse_numeric_column("peak_y")[row].value_or(-99), top + 16, 24);
  }

  const Image overlay = read_image(temp_directory / "saliency/overlays/57.png");
  EXPECT_EQ(std::pair(overlay.metadata.rows, overlay.metadata.columns), std::pair(image_height, image_width));

  run_and_parse_json("report . --resamples 100 --images");
  EXPECT_EQ(read_json(temp_directory / "report/report.json")["numbers"]["heat-maps/saliency/boxes/share_inside"],
            summary["boxes"]["metrics"]["share_inside"]["value"]);
  EXPECT_TRUE(fs::exists(temp_directory / "report/figures/heat-maps-saliency.svg"));
  run_and_parse_json("report . --resamples 100 --no-images");
  EXPECT_THAT(temp_directory.read("report/index.html"), Not(HasSubstr("data:image")));
}

TEST_F(Explain, RerunReplacesOnlyGeneratedOverlays) {
  run_and_parse_json("train config.json --out run");
  EXPECT_EQ(run_and_parse_json("explain run m.csv --method rollout --out saliency")["without_heat"], 0);
  run_and_parse_json("explain run m.csv --out saliency");
  EXPECT_EQ(read_output_table("saliency/heat-maps.csv").get_column("explained"),
            read_output_table("saliency/heat-maps.csv").get_column("decision"));
  temp_directory.write("saliency/overlays/0.png", "the user's text");
  EXPECT_EQ(run_and_parse_json("explain run m.csv --class ill --overlays 1 --out saliency")["overlays"], 2);
  EXPECT_EQ(list_files(temp_directory / "saliency/overlays").size(), 3);
  EXPECT_THAT(expect_rejection("explain run images --out saliency"), HasSubstr("--force"));
  EXPECT_THAT(expect_rejection("explain run saliency/overlays/57.png --out saliency"), HasSubstr("also an input"));
}

TEST_F(Explain, RejectsInvalidInputs) {
  run_and_parse_json("train config.json --out run");
  EXPECT_THAT(expect_rejection("explain run m.csv --class sick --out new"), HasSubstr("the classes are normal, ill"));
  temp_directory.write("masks/57.png", encode_png(Pixels(4), 2));
  EXPECT_THAT(expect_rejection("explain run m.csv --masks masks --out new"), HasSubstr("57.png is empty"));
  EXPECT_EQ(run_and_parse_json("explain run m.csv --masks masks --skip-unreadable --out partial")["skipped"], 1);
  EXPECT_THAT(expect_rejection("explain run images --out images/saliency"), HasSubstr("read as input radiographs"));
  temp_directory.write("resized.csv", "id,path,boxes\na,images/1.png,600 20 300 50\n");
  EXPECT_THAT(expect_rejection("explain run resized.csv --out new"), HasSubstr("outside the 192 x 96 pixels"));
}

}  // namespace
}  // namespace cxrsev
