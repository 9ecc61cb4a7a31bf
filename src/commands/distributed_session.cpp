#include "cxrsev/commands/distributed_session.hpp"

#include "cxrsev/distributed/communicator.hpp"
#include "cxrsev/distributed/coordinator.hpp"
#include "cxrsev/experiments/ranks.hpp"

namespace cxrsev {

DistributedSession::DistributedSession() = default;
DistributedSession::~DistributedSession() = default;

void DistributedSession::initialize(const Strings& arguments) {
  communicator_ = init_communicator(resolve_path(".").string() + '\n' + join(arguments, "\n"));
  if (communicator_ && communicator_->topology().rank == 0)
    coordinator_ = std::make_unique<Coordinator>(*communicator_);
}

void DistributedSession::run_worker() { run_training_worker(*communicator_); }

void DistributedSession::finalize(int exit_code) {
  if (coordinator_) {
    coordinator_->finalize(exit_code);
  } else if (communicator_) {
    if (exit_code != 0) communicator_->abort(exit_code);
    communicator_->finalize();
  }
}

}  // namespace cxrsev
