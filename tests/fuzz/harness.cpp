// Defines libFuzzer's entry points. FUZZ_READER selects a registered reader. If FUZZ_SEED_DIRECTORY is set, that
// reader's seeds are written there first.
#include "harness.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/hash.hpp"
#include "cxrsev/core/log.hpp"

namespace cxrsev {
namespace {

std::map<std::string, FuzzReader>& get_registry() {
  static std::map<std::string, FuzzReader> registry;
  return registry;
}

FuzzReader selected_reader;

void initialize_fuzzer() {
  const std::string name = get_environment_variable("FUZZ_READER").value_or("");
  if (!get_registry().contains(name)) {
    Strings names;
    for (const auto& entry : get_registry()) names.push_back(entry.first);
    fmt::print(stderr, "FUZZ_READER is '{}', expected one of {}\n", name, join(names));
    std::_Exit(2);
  }
  selected_reader = get_registry().at(name);
  set_log_muted(true);
  const auto seed_directory = get_environment_variable("FUZZ_SEED_DIRECTORY");
  if (!seed_directory || selected_reader.generate_seeds == nullptr) return;
  const Strings seeds = selected_reader.generate_seeds();
  for (size_t i = 0; i < seeds.size(); ++i) write_file(fs::path(*seed_directory) / fmt::format("seed-{}", i), seeds[i]);
}

}  // namespace

ReaderRegistration::ReaderRegistration(const std::string& name, FuzzReader reader) { get_registry()[name] = reader; }

MemoryFile::MemoryFile(std::string_view bytes) : descriptor_(memfd_create("input", 0)) {
  if (write(descriptor_.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    throw Failure("cannot write {} bytes to a memory file", bytes.size());
  }
}

fs::path MemoryFile::get_path() const { return fmt::format("/proc/self/fd/{}", descriptor_.get()); }

void check_invariant(bool condition, std::string_view description) {
  if (!condition) throw Failure("invariant violated: {}", description);
}

}  // namespace cxrsev

// The OpenMP runtime, which OpenCV starts, leaks one allocation at exit.
// NOLINTNEXTLINE(readability-identifier-naming,bugprone-reserved-identifier)
extern "C" const char* __lsan_default_suppressions() { return "leak:___kmp_allocate_align"; }

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {  // NOLINT(readability-identifier-naming)
  cxrsev::initialize_fuzzer();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  try {
    cxrsev::selected_reader.read_input(cxrsev::as_byte_view(std::span(data, size)));
  } catch (const cxrsev::InputError&) {
    return 0;
  }
  return 0;
}
