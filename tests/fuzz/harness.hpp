// Declares the registry of fuzzed readers, and helpers for them. harness.cpp has libFuzzer's entry points.
//
// To add a reader that does not need LibTorch, add a file to cohort/ that defines a ReaderRegistration, and add its
// name to the default list in scripts/fuzz. A reader may throw InputError; any other exception, crash or sanitizer
// report is a failure.
#pragma once

#include <string>
#include <string_view>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {

struct FuzzReader {
  void (*read_input)(std::string_view bytes) = nullptr;
  Strings (*generate_seeds)() = nullptr;  // optional; returns valid inputs for the initial corpus
};

// An instance at namespace scope makes `reader` available as FUZZ_READER=`name`.
struct ReaderRegistration {
  ReaderRegistration(const std::string& name, FuzzReader reader);
};

// An in-memory file, for readers that take a path.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes);
  fs::path get_path() const;

 private:
  FileDescriptor descriptor_;
};

// Throws Failure, which libFuzzer reports as a crash, unless `condition` holds.
void check_invariant(bool condition, std::string_view description);

}  // namespace cxrsev
