// Declares the audit command, which checks a manifest for leakage, duplicate images and shortcuts that would bias any
// model's metrics.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/pipeline/manifest_audit.hpp"

namespace cxrsev {

struct AuditOptions {
  fs::path manifest_file;
  bool skip_images = false;
  bool skip_unreadable = false;
  BootstrapOptions bootstrap;
  fs::path output_directory;  // if empty, no files are written
};

struct AuditResult {
  ManifestAudit audit;       // has `duplicates` only if the images were read
  Strings findings;          // one sentence for each problem
  size_t skipped_count = 0;  // unreadable images
  std::string manifest_hash;
};

std::vector<OutputSpec> list_audit_outputs(const AuditOptions& options);
AuditResult run_audit(const AuditOptions& options);

// Returns the contents of audit.json.
Json audit_result_to_json(const AuditResult& result);

}  // namespace cxrsev
