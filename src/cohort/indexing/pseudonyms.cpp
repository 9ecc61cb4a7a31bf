#include "pseudonyms.hpp"

#include <random>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/files.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/text.hpp"
#include "cxrsev/imaging/identifiers.hpp"

namespace cxrsev {
namespace {

std::string read_or_create_salt() {
  const fs::path file = get_xdg_directory("XDG_CONFIG_HOME", ".config") / "cxrsev" / "private" / "salt";
  if (!fs::exists(file)) {
    fs::create_directories(file.parent_path());
    fs::permissions(file.parent_path(), fs::perms::owner_all);
    std::random_device entropy;
    const fs::path temporary_file = file.parent_path() / fmt::format("salt-{:08x}", entropy());
    write_internal_file(temporary_file,
                        fmt::format("{:08x}{:08x}{:08x}{:08x}\n", entropy(), entropy(), entropy(), entropy()));
    // Creating a hard link fails if `file` exists, so concurrent processes agree on one salt.
    std::error_code error;
    fs::create_hard_link(temporary_file, file, error);
    if (error && !fs::exists(file)) fs::rename(temporary_file, file);
    fs::remove(temporary_file);
    log_info("patient ids are replaced by salted hashes; the salt is in {}, and should stay private", file.string());
  }
  std::string salt(trim(read_file(file, megabyte)));
  if (salt.empty()) throw InputError("{} is empty; remove it to generate a new salt", file.string());
  return salt;
}

}  // namespace

std::string create_patient_pseudonym(const std::string& patient_id) {
  if (patient_id.empty()) return "";
  static const std::string salt = [] {
    const auto environment_salt = get_environment_variable("CXRSEV_SALT");
    return environment_salt ? *environment_salt : read_or_create_salt();
  }();
  return compute_pseudonym(salt, patient_id);
}

std::string create_image_pseudonym(const std::string& key) {
  // Replace the patient prefix `p` with `i`. A letter prefix keeps a spreadsheet from parsing the id as a number.
  return 'i' + create_patient_pseudonym("image\n" + key).substr(1);
}

}  // namespace cxrsev
