// Defines the column names that manifests and predictions tables share. docs/formats.md describes their values.
#pragma once

namespace cxrsev::columns {

constexpr const char* id = "id";
constexpr const char* path = "path";
constexpr const char* label = "label";
constexpr const char* split = "split";
constexpr const char* fold = "fold";
constexpr const char* patient = "patient";
constexpr const char* view = "view";
constexpr const char* sex = "sex";
constexpr const char* age = "age";
constexpr const char* mask = "mask";
constexpr const char* boxes = "boxes";
constexpr const char* area = "area";
constexpr const char* hash = "hash";
constexpr const char* made_from = "made_from";
constexpr const char* made_with = "made_with";
constexpr const char* decision = "decision";

}  // namespace cxrsev::columns
