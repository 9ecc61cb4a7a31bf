#include "cxrsev/cohort/phantoms.hpp"

#include <algorithm>
#include <cmath>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/core/random.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/imaging/writers.hpp"

namespace cxrsev {
namespace {

// Coordinates are normalized to [0, 1].
struct Ellipse {
  double x = 0;
  double y = 0;
  double half_width = 0;
  double half_height = 0;

  // Returns 1 inside the ellipse, falling linearly to 0 over the outer `edge_fraction` of the radius.
  double compute_coverage(double point_x, double point_y, double edge_fraction) const {
    const double dx = (point_x - x) / half_width;
    const double dy = (point_y - y) / half_height;
    return std::clamp((1 - std::sqrt(dx * dx + dy * dy)) / edge_fraction, 0.0, 1.0);
  }
};

enum class PhantomFinding { normal, opacity, cardiomegaly };

struct Phantom {
  SyntheticStudy study;
  size_t patient_index = 0;
  PhantomFinding finding = PhantomFinding::normal;
  std::array<Ellipse, 2> lungs;
  Ellipse heart;
  double rib_phase = 0;
  std::vector<Ellipse> opacities;
};

Phantom sample_phantom(size_t index, uint64_t seed) {
  Phantom phantom;
  // Two of every three images share a patient.
  phantom.patient_index = index * 2 / 3;
  Random anatomy_random(derive_seed(seed, "anatomy", phantom.patient_index));
  Random finding_random(derive_seed(seed, "finding", index));
  phantom.study = {.id = fmt::format("phantom-{:05}", index),
                   .sex = anatomy_random.bernoulli(0.5) ? "F" : "M",
                   .age = 18 + static_cast<int>(anatomy_random.uniform_index(70)),
                   .view = finding_random.bernoulli(0.5) ? "AP" : "PA"};
  const double finding_sample = finding_random.uniform();
  if (finding_sample < 0.65)
    phantom.finding = finding_sample < 0.6 ? PhantomFinding::opacity : PhantomFinding::cardiomegaly;

  const double lung_scale = anatomy_random.uniform(0.96, 1.04);
  const double x_offset = finding_random.uniform(-0.01, 0.01);
  phantom.lungs = {Ellipse{0.3 + x_offset, 0.47, 0.17 * lung_scale, 0.33 * lung_scale},
                   {0.7 + x_offset, 0.47, 0.17 * lung_scale, 0.33 * lung_scale}};
  phantom.heart = {0.55 + x_offset, 0.68, phantom.finding == PhantomFinding::cardiomegaly ? 0.23 : 0.13, 0.14};
  phantom.rib_phase = anatomy_random.uniform(0, 6.28);
  if (phantom.finding != PhantomFinding::opacity) return phantom;

  const double extent = finding_random.uniform(0.4, 0.9);
  const size_t first_lung = finding_random.uniform_index(2);
  const size_t affected_lung_count = finding_random.bernoulli(extent) ? 2 : 1;
  for (size_t i = 0; i < affected_lung_count; ++i) {
    const Ellipse& lung = phantom.lungs[(first_lung + i) % 2];
    phantom.opacities.push_back({.x = lung.x + finding_random.uniform(-0.3, 0.3) * (1 - extent) * lung.half_width,
                                 .y = lung.y + finding_random.uniform(-0.7, 0.3) * (1 - extent) * lung.half_height,
                                 .half_width = std::sqrt(extent) * lung.half_width,
                                 .half_height = extent * lung.half_height});
  }
  return phantom;
}

Pixels render_phantom(const Phantom& phantom, int image_size, uint64_t seed) {
  constexpr Ellipse body{0.5, 0.6, 0.5, 0.72};
  Random noise_random(seed);
  const double exposure = noise_random.uniform(0.96, 1.04);
  Pixels pixels;
  for (int row = 0; row < image_size; ++row) {
    for (int column = 0; column < image_size; ++column) {
      const double x = (column + 0.5) / image_size;
      const double y = (row + 0.5) / image_size;
      const double lung_coverage =
          phantom.lungs[0].compute_coverage(x, y, 0.2) + phantom.lungs[1].compute_coverage(x, y, 0.2);
      double air_fraction = lung_coverage * (1 - phantom.heart.compute_coverage(x, y, 0.3));
      for (const Ellipse& opacity : phantom.opacities) air_fraction *= 1 - 0.85 * opacity.compute_coverage(x, y, 0.35);
      const double rib_pattern = lung_coverage * std::sin(60 * y - 90 * (x - 0.5) * (x - 0.5) + phantom.rib_phase);
      const double spine_profile = std::exp(-std::pow((x - 0.5) / 0.04, 2));
      const double tissue_intensity =
          body.compute_coverage(x, y, 0.15) * (175 - 130 * air_fraction + 10 * rib_pattern + 35 * spine_profile);
      pixels.push_back(
          static_cast<uint8_t>(std::clamp(exposure * tissue_intensity + noise_random.uniform(0, 16), 0.0, 255.0)));
    }
  }
  return pixels;
}

void write_phantom_tables(const fs::path& output_directory, const std::vector<Phantom>& phantoms, int image_size) {
  const Strings class_names{"Normal", "Lung Opacity", "No Lung Opacity / Not Normal"};
  const auto format_pixels = [&](double fraction) { return format_number(std::round(fraction * image_size)); };
  Table labels({"patientId", "x", "y", "width", "height", "Target"});
  Table classes({"patientId", "class"});
  Table metadata({"id", "patient"});
  for (const Phantom& phantom : phantoms) {
    const std::string& id = phantom.study.id;
    if (phantom.opacities.empty()) labels.add_row({id, "", "", "", "", "0"});
    for (const auto& [x, y, half_width, half_height] : phantom.opacities) {
      labels.add_row({id, format_pixels(x - half_width), format_pixels(y - half_height), format_pixels(2 * half_width),
                      format_pixels(2 * half_height), "1"});
    }
    classes.add_row({id, class_names[static_cast<size_t>(phantom.finding)]});
    metadata.add_row({id, fmt::format("synthetic-{}", phantom.patient_index)});
  }
  write_csv(output_directory / "stage_2_train_labels.csv", labels);
  write_csv(output_directory / "stage_2_detailed_class_info.csv", classes);
  write_csv(output_directory / "metadata.csv", metadata);
}

}  // namespace

void write_phantoms(const fs::path& output_directory, const PhantomOptions& options) {
  std::vector<Phantom> phantoms(options.image_count);
  parallel_for(phantoms.size(), [&](size_t i) {
    phantoms[i] = sample_phantom(i, options.seed);
    const Pixels pixels = render_phantom(phantoms[i], options.image_size, derive_seed(options.seed, "noise", i));
    write_file(output_directory / "stage_2_train_images" / (phantoms[i].study.id + ".dcm"),
               encode_synthetic_dicom(pixels, options.image_size, phantoms[i].study));
  });
  write_phantom_tables(output_directory, phantoms, options.image_size);
}

}  // namespace cxrsev
