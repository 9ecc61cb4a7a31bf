#include "cxrsev/experiments/ranks.hpp"

#include "cxrsev/distributed/coordinator.hpp"
#include "cxrsev/distributed/worker.hpp"
#include "cxrsev/experiments/sweep/trial_executor.hpp"
#include "cxrsev/experiments/train.hpp"
#include "cxrsev/pipeline/inputs/training_data.hpp"

namespace cxrsev {
namespace {

Runtime create_worker_runtime(const RankOptions& options) {
  return {.device = options.device, .cache_directory = options.cache_directory, .thread_count = options.thread_count};
}

class TrainingRequestHandler : public RequestHandler {
 public:
  void begin_sweep(const RankOptions& options) override {
    executor_ = std::make_unique<TrialExecutor>(create_worker_runtime(options));
  }

  void train_trial(const TrialRequest& request) override { executor_->run_local_trial(request); }

  void train_data_parallel(TrainingJob job, const RankOptions& options) override {
    const Runtime runtime = create_worker_runtime(options);
    job.cache_directory = runtime.get_cache_directory();
    const TrainingData data = prepare_training_data(TrainingDataRequest(job.config, job.run), runtime);
    require_same_data(job.run, data);
    run_training_job(job, data);
  }

 private:
  std::unique_ptr<TrialExecutor> executor_;
};

}  // namespace

RankOptions get_rank_options(const Runtime& runtime) {
  return {.device = runtime.device, .cache_directory = runtime.cache_directory, .thread_count = runtime.thread_count};
}

RankResources get_root_resources(const Runtime& runtime) {
  return get_rank_resources(
      runtime.device, runtime.coordinator == nullptr ? Communicator::Topology() : runtime.coordinator->topology());
}

void run_training_worker(Communicator& communicator) {
  TrainingRequestHandler handler;
  Worker(communicator, handler).run();
}

}  // namespace cxrsev
