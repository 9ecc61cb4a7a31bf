#include "cxrsev/hub/hub.hpp"

#include <algorithm>
#include <regex>

#include <fcntl.h>
#include <sys/file.h>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/hash.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/text.hpp"
#include "download.hpp"

namespace cxrsev {
namespace {

constexpr size_t commit_hash_length = 40;
constexpr size_t sha256_length = 64;

bool is_hex_digest(const std::string& text, size_t length) { return text.size() == length && is_hexadecimal(text); }

std::string read_trimmed_file(const fs::path& path) {
  return fs::is_regular_file(path) ? std::string(trim(read_file(path, megabyte))) : "";
}

// One model in the cache: refs/REVISION holds a commit hash, and snapshots/COMMIT/FILE is a symlink to blobs/ETAG.
class HubRepository {
 public:
  HubRepository(const std::string& id, HubSettings settings) : settings_(std::move(settings)) {
    std::smatch match;
    if (!std::regex_match(
            id, match,
            std::regex(R"((\w[\w.-]{0,95})/(\w[\w.-]{0,95})(?:@(\w[\w.-]{0,95}(?:/\w[\w.-]{0,95}){0,5}))?)"))) {
      throw InputError("a hub id is hf:OWNER/NAME or hf:OWNER/NAME@REVISION, not 'hf:{}'", id);
    }
    repo_id_ = fmt::format("{}/{}", match.str(1), match.str(2));
    revision_ = match[3].matched ? match.str(3) : "main";
    directory_ = settings_.cache_directory / fmt::format("models--{}--{}", match.str(1), match.str(2));
    commit_ =
        is_hex_digest(revision_, commit_hash_length) ? revision_ : read_trimmed_file(directory_ / "refs" / revision_);
  }

  // Returns the path of model.safetensors, after fetching it and its config files.
  fs::path fetch_weights() {
    // As in huggingface_hub, a reference is resolved again unless the weights of its commit are cached.
    if (!settings_.offline && commit_ != revision_ && !fs::exists(get_snapshot_directory() / "model.safetensors"))
      commit_.clear();
    try {
      return fetch_snapshot();
    } catch (const StaleReferenceError&) {
      commit_.clear();
      return fetch_snapshot();
    }
  }

 private:
  // Thrown when the hub no longer has the commit that the cached reference names.
  struct StaleReferenceError : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  fs::path fetch_snapshot() {
    fs::path weights_file = fetch_file("model.safetensors", true);
    const fs::path config_file = fetch_file("config.json", true);
    // timm stores the normalization in config.json, and transformers in preprocessor_config.json.
    if (read_file(config_file, 64 * megabyte).find("\"pretrained_cfg\"") == std::string::npos)
      fetch_file("preprocessor_config.json", false);
    return weights_file;
  }

  // Returns the cached path, or an empty path if `is_required` is false and .no_exist or a 404 shows that `file` is
  // absent.
  fs::path fetch_file(const std::string& file, bool is_required) {
    if (!commit_.empty() && fs::exists(get_snapshot_directory() / file)) return get_snapshot_directory() / file;
    if (!is_required && fs::exists(directory_ / ".no_exist" / commit_ / file)) return {};
    if (settings_.offline) {
      throw HubUnavailable<InputError>(
          "{} of hf:{} is not in {}, and HF_HUB_OFFLINE is set; run `cxrsev download` to populate the cache", file,
          repo_id_, settings_.cache_directory.string());
    }

    // As in huggingface_hub, a HEAD request gets the commit and the ETag; mirrors return them only for HEAD.
    HttpResponse metadata = fetch_url(build_file_url(file), settings_, nullptr);
    if (metadata.headers["x-error-code"] == "RevisionNotFound" && !commit_.empty() && commit_ != revision_)
      throw StaleReferenceError(
          fmt::format("the hub has no commit {} for revision {} of hf:{}", commit_, revision_, repo_id_));
    if (metadata.status == 404 && !is_required) {
      write_internal_file(directory_ / ".no_exist" / commit_ / file, "");
      return {};
    }
    const bool has_linked_etag = metadata.headers.contains("x-linked-etag");
    if (!has_linked_etag) check_status(metadata, file);
    if (commit_.empty()) record_commit(metadata.headers["x-repo-commit"]);
    return link_snapshot_file(download_blob(file, metadata.headers[has_linked_etag ? "x-linked-etag" : "etag"]), file);
  }

  fs::path get_snapshot_directory() const { return directory_ / "snapshots" / commit_; }

  void check_status(const HttpResponse& response, const std::string& file) const {
    const long status = response.status;
    const auto get_header = [&](const char* name) {
      return response.headers.contains(name) ? response.headers.at(name) : "";
    };
    if (get_header("x-error-code") == "GatedRepo") {
      throw HubUnavailable<InputError>(
          "hf:{} is gated: accept its terms at {}/{}, and set HF_TOKEN to a token of that account", repo_id_,
          settings_.endpoint, repo_id_);
    }
    if (status == 401 && get_header("x-error-message").starts_with("Invalid credentials"))
      throw HubUnavailable<InputError>(
          "the hub rejected the token for hf:{}; it is invalid or has expired. Replace or unset HF_TOKEN or the stored "
          "token",
          repo_id_);
    if (status == 401 || status == 403 || status == 404) {
      throw HubUnavailable<InputError>(
          "the hub has no {} for hf:{}, or denies access (HTTP {}). Check the id, set HF_TOKEN for a private "
          "model, or set model.weights to a file path",
          file, repo_id_, status);
    }
    if (status != 200 && status != 206)
      throw Failure("the hub returned HTTP {} for {} of hf:{}; try again", status, file, repo_id_);
  }

  // Once one file is cached, the others must come from the same commit.
  std::string build_file_url(const std::string& file) const {
    return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repo_id_,
                       commit_.empty() ? join(split_text(revision_, '/'), "%2F") : commit_, file);
  }

  void record_commit(const std::string& commit) {
    if (!is_hex_digest(commit, commit_hash_length))
      throw Failure("{} is not a model hub: its response has no valid X-Repo-Commit header", settings_.endpoint);
    commit_ = commit;
    write_internal_file(directory_ / "refs" / revision_, commit_);
  }

  // Returns the blob's file name. The ETag of a large file is its SHA-256, and that of a small file its git hash.
  std::string download_blob(const std::string& file, std::string etag) const {
    if (etag.starts_with("W/")) etag.erase(0, 2);
    std::erase(etag, '"');
    log_info("downloading {} of {}", file, repo_id_);
    remove_orphaned_temporary_files(directory_ / "blobs");
    AtomicFile blob(directory_ / "blobs" / file);
    const HttpResponse response = fetch_url(build_file_url(file), settings_, &blob);
    check_status(response, file);
    if (is_hex_digest(etag, sha256_length) && etag != response.sha256) {
      throw Failure("{} of hf:{} is corrupt: checksum mismatch (SHA-256 {}, expected {}); try again", file, repo_id_,
                    response.sha256, etag);
    }
    if (!is_hex_digest(etag, commit_hash_length)) etag = response.sha256;
    blob.commit_as(directory_ / "blobs" / etag);
    return etag;
  }

  fs::path link_snapshot_file(const std::string& blob, const std::string& file) const {
    fs::create_directories(get_snapshot_directory());
    fs::path path = get_snapshot_directory() / file;
    std::error_code error;
    if (!fs::exists(path)) fs::remove(path, error);  // a link whose blob was deleted
    fs::create_symlink(fs::path("../../blobs") / blob, path, error);
    // Another process may have created the symlink concurrently. Otherwise the file system does not support symlinks.
    if (!fs::exists(path)) fs::rename(directory_ / "blobs" / blob, path);
    return path;
  }

  HubSettings settings_;
  std::string repo_id_;
  std::string revision_;
  std::string commit_;
  fs::path directory_;
};

}  // namespace

HubSettings HubSettings::from_environment() {
  const auto get_path_variable = [](const char* name) {
    std::optional<std::string> value = get_environment_variable(name);
    if (const auto user_home = get_environment_variable("HOME"); user_home && value && (*value + '/').starts_with("~/"))
      value->replace(0, 1, *user_home);
    return value;
  };
  const auto hf_home = get_path_variable("HF_HOME");
  const fs::path home = hf_home ? fs::path(*hf_home) : get_user_cache_directory() / "huggingface";
  HubSettings settings;
  settings.endpoint = get_environment_variable("HF_ENDPOINT").value_or(settings.endpoint);
  if (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  settings.cache_directory =
      get_path_variable("HF_HUB_CACHE").value_or(get_path_variable("HUGGINGFACE_HUB_CACHE").value_or(home / "hub"));
  settings.token = get_environment_variable("HF_TOKEN")
                       .value_or(read_trimmed_file(get_path_variable("HF_TOKEN_PATH").value_or(home / "token")));
  settings.offline =
      contains({"1", "on", "yes", "true"}, to_lower(get_environment_variable("HF_HUB_OFFLINE").value_or("")));
  if (const auto timeout = parse_number(get_environment_variable("HF_HUB_DOWNLOAD_TIMEOUT").value_or(""))) {
    settings.timeout_seconds = static_cast<long>(std::clamp(*timeout, 1.0, 86400.0));
  }
  return settings;
}

fs::path fetch_hub_weights(const std::string& id, const HubSettings& settings) {
  // The lock keeps concurrent trials, in any process, from downloading the same file. A read-only cache needs no lock.
  std::error_code ignored_error;
  const fs::path lock_directory = settings.cache_directory / ".locks";
  fs::create_directories(lock_directory, ignored_error);
  const FileDescriptor lock(
      open((lock_directory / (hash_bytes(id).to_hex() + ".lock")).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  flock(lock.get(), LOCK_EX);

  return HubRepository(id, settings).fetch_weights();
}

}  // namespace cxrsev
