// Builds a manifest from a directory of images, labeled by its layout or by a spreadsheet.
#pragma once

#include <string>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct LabelSheetOptions {
  fs::path file;
  std::string key_column;
  std::string label_column;  // by default `label`, or the only other column
  std::string match_field;   // "file" or a DICOM identifier; by default, the field that the keys match
  Strings kept_columns;      // extra sheet columns to copy to the manifest
};

struct DirectoryIndexSpec {
  fs::path directory;
  LabelSheetOptions label_sheet;  // optional
  bool keep_lateral = false;
  bool parse_subtypes = false;  // label Kermany's pneumonia as `bacterial` or `viral`
  bool keep_file_ids = false;   // use file names as ids even where patients are pseudonymized
};

struct DirectoryIndex {
  std::string layout;  // the detected layout's name, such as "split_folders" or "ralo"
  Table manifest;
  Table excluded_files{{"path", "reason"}};
  Strings unmatched_rows;  // spreadsheet rows that match no image
  Paths sheet_files;       // label files that were read from the directory
};

// Detects the layout of `spec.directory` and reads it. Throws InputError if no image can be labeled.
DirectoryIndex index_directory(const DirectoryIndexSpec& spec);

}  // namespace cxrsev
