// Locates and reads the files of one training run.
#pragma once

#include "cxrsev/core/io/artifact_layouts.hpp"
#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/artifacts/history.hpp"
#include "cxrsev/formats/artifacts/model_card.hpp"

namespace cxrsev {

struct RunDirectory {
  fs::path path;

  fs::path model_card_file() const { return path / run_files::model_card; }
  // The cohort has the id, label, split, patient and file hash of each training and validation image.
  fs::path cohort_file() const { return path / run_files::cohort; }
  fs::path skipped_file() const { return path / run_files::skipped; }
  fs::path config_file() const { return path / run_files::config; }
  fs::path weights_file() const { return path / run_files::weights; }
  fs::path predictions_file() const { return path / run_files::predictions; }
  fs::path history_file() const { return path / run_files::history; }
  fs::path events_file() const { return path / run_files::events; }
  fs::path checkpoint_file() const { return path / run_files::checkpoint; }
  fs::path summary_file() const { return path / run_files::summary; }
  Paths list_files() const;

  // config.json is the last file written before training, and summary.json is the last file written after training.
  bool is_started() const { return file_exists(model_card_file()) && file_exists(config_file()); }
  bool is_finished() const { return file_exists(summary_file()); }

  // Throws an InputError if `path` is not a run directory.
  ModelCard read_model_card() const;
  // Throws an InputError if the weights file is missing.
  void require_weights() const;

  // Hard-links the run's files into `destination`, or copies them if linking fails. Links are safe because the files
  // are replaced and never modified in place.
  void link_files_into(const RunDirectory& destination) const;

  // Returns the id derived from the weights' checksum or, if they are missing or unreadable, the id in the summary.
  // Returns an empty string if the run has neither.
  std::string read_model_id() const;

  History read_history() const;
  Table read_cohort() const;
  Table read_skipped_images() const;
};

}  // namespace cxrsev
