#include "cxrsev/distributed/coordinator.hpp"

#include <nlohmann/json.hpp>
#include <utility>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/core/log.hpp"
#include "messages.hpp"

namespace cxrsev {

// Starts data-parallel training on the workers, and checks that all ranks use the same device type and precision.
class Coordinator::RootGroupFactory : public ProcessGroupFactory {
 public:
  RootGroupFactory(Coordinator& coordinator, const DataParallelRequest& request, const RankOptions& options)
      : coordinator_(coordinator), request_(request), options_(options) {}

  std::unique_ptr<ProcessGroup> create_process_group(const RankDeviceInfo& device_info) override {
    const int world_size = coordinator_.topology().world_size;
    coordinator_.workers_in_collective_ = true;
    std::vector<int> channels;
    for (int rank = 1; rank < world_size; ++rank)
      channels.push_back(coordinator_.send_request(rank, encode_data_parallel_request(request_), options_));
    for (int rank = 1; rank < world_size; ++rank) {
      const std::string worker_device = coordinator_.wait_for_response(rank, channels[rank - 1])["device_description"];
      if (worker_device == device_info.device_description) continue;
      throw InputError(
          "data-parallel training requires the same device type and precision on all ranks, but rank 0 has '{}' and "
          "rank {} has '{}'; set --device and train.precision",
          device_info.device_description, rank, worker_device);
    }
    log_info("{} ranks share each batch", world_size);
    has_joined_ = true;
    return coordinator_.communicator_.create_process_group(device_info.gpu_index);
  }

  bool has_joined() const { return has_joined_; }

 private:
  Coordinator& coordinator_;
  const DataParallelRequest& request_;
  const RankOptions& options_;
  bool has_joined_ = false;
};

std::vector<RankResources> Coordinator::query_worker_resources(const RankOptions& options,
                                                               const fs::path& shared_file) {
  std::vector<RankResources> resources;
  for (int rank = 1; rank < topology().world_size; ++rank) {
    const int channel =
        send_request(rank, {{"kind", RequestKind::query_resources}, {"shared_file", shared_file.string()}}, options);
    const Json response = wait_for_response(rank, channel);
    resources.push_back({response["devices"].get<Strings>(), response["thread_count"].get<int>()});
  }
  return resources;
}

void Coordinator::run_trial(const TrialRequest& request, const RankOptions& options) {
  wait_for_response(request.slot.rank, send_request(request.slot.rank, encode_trial_request(request), options));
}

void Coordinator::run_data_parallel(const DataParallelRequest& request, const RankOptions& options,
                                    const std::function<void(ProcessGroupFactory&)>& train_on_root) {
  const int images_per_step = request.config.train.batch_size * request.config.train.accumulation;
  if (images_per_step < topology().world_size) {
    log_warning(
        "train.batch_size * train.accumulation is {}, less than the {} ranks; train.batch_size is the global batch "
        "size",
        images_per_step, topology().world_size);
  }
  RootGroupFactory factory(*this, request, options);
  try {
    train_on_root(factory);
  } catch (const Interrupted&) {
    // Ranks in a process group all stop at the same step, so none is left in a collective operation.
    if (factory.has_joined()) workers_in_collective_ = false;
    throw;
  }
  workers_in_collective_ = false;
}

void Coordinator::finalize(int exit_code) {
  if (workers_in_collective_) communicator_.abort(exit_code);
  for (int rank = 1; rank < topology().world_size; ++rank)
    send_message(communicator_, rank, request_channel, {{"kind", RequestKind::shutdown}});
  communicator_.finalize();
}

int Coordinator::send_request(int rank, Json message, const RankOptions& options) {
  int channel = request_channel + 1;
  {
    const std::scoped_lock lock(channels_mutex_);
    while (!channels_in_use_.insert(channel).second) ++channel;
  }
  message["response_channel"] = channel;
  message["options"] = encode_rank_options(options);
  send_message(communicator_, rank, request_channel, message);
  return channel;
}

Json Coordinator::wait_for_response(int rank, int channel) {
  // A stop signal may have reached only rank 0, so it is forwarded as an interrupt request. The worker then saves a
  // checkpoint and responds.
  bool is_interrupt_sent = false;
  const Json response = receive_message(communicator_, rank, channel, [&] {
    if (is_stop_requested() && !std::exchange(is_interrupt_sent, true))
      send_message(communicator_, rank, request_channel, {{"kind", RequestKind::interrupt}});
  });
  {
    const std::scoped_lock lock(channels_mutex_);
    channels_in_use_.erase(channel);
  }
  rethrow_remote_error(response);
  return response;
}

}  // namespace cxrsev
