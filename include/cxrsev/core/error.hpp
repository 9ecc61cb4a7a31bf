// Defines the exception types that determine the exit code. Any other exception results in exit code 1.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace cxrsev {

// Reports an invalid argument, config or input file (exit code 2).
class InputError : public std::runtime_error {
 public:
  template <class... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// Reports an operation that failed although its input was valid (exit code 1).
class Failure : public std::runtime_error {
 public:
  template <class... Args>
  explicit Failure(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// Reports a training loss that is NaN or infinite.
class DivergenceError : public Failure {
 public:
  using Failure::Failure;
};

// Reports that the command completed, but a metric differs from the value that --check expects (exit code 3).
class CheckFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Accumulates validation errors, so that throw_if_any() reports them together in one InputError.
class ValidationErrors {
 public:
  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    if (++error_count_ <= max_message_count) messages_.push_back(fmt::format(format, std::forward<Args>(args)...));
  }
  void throw_if_any() const;

 private:
  static constexpr size_t max_message_count = 20;
  std::vector<std::string> messages_;
  size_t error_count_ = 0;
};

}  // namespace cxrsev
