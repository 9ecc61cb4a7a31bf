#include "cxrsev/distributed/worker.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/distributed/rank_devices.hpp"
#include "messages.hpp"

namespace cxrsev {
namespace {

void send_response(Communicator& communicator, const Json& request_message, const Json& response) {
  send_message(communicator, /*destination_rank=*/0, request_message["response_channel"], response);
}

// Reports this rank's device to the coordinator, and joins the process group.
class WorkerGroupFactory : public ProcessGroupFactory {
 public:
  WorkerGroupFactory(Communicator& communicator, const Json& request_message)
      : communicator_(communicator), request_message_(request_message) {}

  std::unique_ptr<ProcessGroup> create_process_group(const RankDeviceInfo& device_info) override {
    send_response(communicator_, request_message_, {{"device_description", device_info.device_description}});
    has_joined_ = true;
    return communicator_.create_process_group(device_info.gpu_index);
  }

  bool has_joined() const { return has_joined_; }

 private:
  Communicator& communicator_;
  const Json& request_message_;
  bool has_joined_ = false;
};

}  // namespace

void Worker::run() {
  while (true) {
    const Json message = receive_message(communicator_, /*source_rank=*/0, request_channel, [] {});
    if (message["kind"] == RequestKind::shutdown) return;
    if (message["kind"] == RequestKind::interrupt) {
      request_stop();
    } else {
      handle_request(message);
    }
  }
}

void Worker::handle_request(const Json& message) {
  const RankOptions options = decode_rank_options(message["options"]);
  set_thread_count(options.thread_count);
  trial_futures_.remove_if(
      [](const auto& future) { return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
  if (message["kind"] == RequestKind::query_resources) {
    handler_.begin_sweep(options);
    send_response(communicator_, message, capture_response([&] { return handle_resources_query(message, options); }));
  } else if (message["kind"] == RequestKind::train_trial) {
    trial_futures_.push_back(std::async(std::launch::async, [this, message] {
      send_response(communicator_, message, capture_response([&] { return handle_trial(message); }));
    }));
  } else {
    handle_data_parallel(message, options);
  }
}

Json Worker::handle_resources_query(const Json& message, const RankOptions& options) const {
  const int rank = communicator_.topology().rank;
  const fs::path shared_file = format_json_unquoted(message["shared_file"]);
  if (!shared_file.empty() && !fs::exists(shared_file)) {
    throw InputError("rank {} cannot access {}; --out must be on a file system that all nodes share", rank,
                     resolve_parent_directory(shared_file).string());
  }
  try {
    const RankResources resources = get_rank_resources(options.device, communicator_.topology());
    return {{"devices", resources.devices}, {"thread_count", resources.thread_count}};
  } catch (const InputError& error) {
    throw InputError("rank {}: {}", rank, error.what());
  }
}

Json Worker::handle_trial(const Json& message) {
  throw_if_stop_requested();
  handler_.train_trial(decode_trial_request(message));
  return Json::object();
}

void Worker::handle_data_parallel(const Json& message, const RankOptions& options) {
  WorkerGroupFactory factory(communicator_, message);
  set_log_muted(true);
  try {
    const DataParallelRequest request = decode_data_parallel_request(message);
    TrainingJob job{.config = request.config, .run = request.run};
    job.device = get_rank_resources(options.device, communicator_.topology()).devices.front();
    job.process_group_factory = &factory;
    job.is_main_rank = false;
    handler_.train_data_parallel(std::move(job), options);
  } catch (const Interrupted&) {
    // Ranks in a process group all stop at the same step. If this rank has not joined the group, the coordinator is
    // still waiting for its response, so the exception must propagate.
    if (!factory.has_joined()) throw;
  } catch (const std::exception& error) {
    throw Failure("rank {}: {}", communicator_.topology().rank, error.what());
  }
  set_log_muted(false);
}

}  // namespace cxrsev
