// Replaces identifiers with salted hashes. The salt is CXRSEV_SALT, or else a random value that is stored in the user's
// configuration directory.
#pragma once

#include <string>

namespace cxrsev {

// Returns an empty string if `patient_id` is empty.
std::string create_patient_pseudonym(const std::string& patient_id);

// Returns an id that satisfies is_pseudonymous_id().
std::string create_image_pseudonym(const std::string& key);

}  // namespace cxrsev
