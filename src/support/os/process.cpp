#include "support/os/process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "support/error.h"

namespace tensorferry::os {

struct InterruptsHeld::Saved {
  sigset_t mask;
};

InterruptsHeld::InterruptsHeld() : saved_(std::make_unique<Saved>()) {
  sigset_t all;
  sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, &saved_->mask);
}

InterruptsHeld::~InterruptsHeld() { ::pthread_sigmask(SIG_SETMASK, &saved_->mask, nullptr); }

void survive_failed_writes() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void limit_file_sizes(uint64_t bytes) {
  const rlimit limit = {bytes, bytes};
  ::setrlimit(RLIMIT_FSIZE, &limit);
}

void end_with_standard_input() {
  std::signal(SIGTERM, SIG_DFL);
  // The new thread inherits this, so it never takes a signal that another thread holds back.
  const InterruptsHeld held;
  std::thread([] {
    char ignored = 0;
    while (::read(STDIN_FILENO, &ignored, 1) > 0) continue;
    ::kill(::getpid(), SIGTERM);
  }).detach();
}

bool is_terminal(std::FILE* stream) { return ::isatty(::fileno(stream)) != 0; }

void write_standard_output(std::string_view bytes) {
  if (!bytes.empty()) std::fwrite(bytes.data(), 1, bytes.size(), stdout);
  if (std::fflush(stdout) != 0 || std::ferror(stdout))
    fail("cannot write to standard output: {}", std::strerror(errno));
}

}  // namespace tensorferry::os
