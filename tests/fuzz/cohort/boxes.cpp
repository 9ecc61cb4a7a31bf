// Fuzzes the readers of boxes: a manifest's `boxes` column, and RSNA's label file.
#include <cmath>

#include "cxrsev/cohort/regions.hpp"
#include "cxrsev/cohort/rsna.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/imaging/overlay.hpp"
#include "fuzz/harness.hpp"

namespace cxrsev {
namespace {

// The low three bits of `variant` select the reorientation.
void rasterize_boxes(const Table& manifest, size_t variant) {
  const Image image{.metadata = {.rows = 4,
                                 .columns = 6,
                                 .reorientation = {.transpose = (variant & 1U) != 0,
                                                   .flip_horizontal = (variant & 2U) != 0,
                                                   .flip_vertical = (variant & 4U) != 0}},
                    .pixel_codes = std::vector<uint16_t>(24),
                    .display_lut = {0}};
  std::vector<Box> all_boxes;
  for (const std::vector<Box>& boxes : read_boxes(manifest))
    all_boxes.insert(all_boxes.end(), boxes.begin(), boxes.end());
  for (const Box& box : all_boxes) {
    check_invariant(box.width > 0 && box.height > 0, "a box has a positive size");
    check_invariant(std::isfinite(box.x + box.width + box.y + box.height + box.width * box.height),
                    "a box has finite edges and a finite area");
  }
  if (all_boxes.empty()) return;
  check_invariant(render_box_mask(all_boxes, image.metadata, 4).size() == 16,
                  "the mask has image_size * image_size pixels");
  encode_overlay(image, std::vector<float>(4), all_boxes, {});
}

void fuzz_boxes(std::string_view bytes) {
  const Table table = parse_csv(bytes, "input", {"id", "patientId"});
  if (table.has_column("boxes")) {
    rasterize_boxes(table, bytes.size());
  } else {
    rasterize_boxes(read_rsna_cohort({.labels_file = MemoryFile(bytes).get_path()}).manifest, bytes.size());
  }
}

Strings generate_box_seeds() {
  return {"id,boxes\na,1 1 2 2\nb,\nc,0.5 -1 3.25 2e1;2 2 1 1\nd,NA\n", "id,boxes\na,1e308 1e-308 1e308 1e308\n",
          "patientId,x,y,width,height,Target\na,,,,,0\nb,264.0,152.0,213.0,379.0,1\nb,562,152,256,453,1\n",
          "id;x;y;width;height;Target;rad_id\na;1,5;2;3;4;1;R1\na;0,1;0,2;0,3;0,4;1;R1\n"};
}

const ReaderRegistration boxes_registration("boxes", {.read_input = fuzz_boxes, .generate_seeds = generate_box_seeds});

}  // namespace
}  // namespace cxrsev
