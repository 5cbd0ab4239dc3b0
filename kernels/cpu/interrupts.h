#include <pthread.h>
#include <signal.h>

#include <atomic>

namespace ovphysx {

// For one thread, which may nest it.
class InterruptDeferral {
 public:
  // Another thread may fork meanwhile, and its child would never reach the end.
  InterruptDeferral() {
    pthread_atfork(nullptr, nullptr, [] {
      if (depth_.exchange(0)) sigaction(SIGINT, &usual_, nullptr);
      interrupted_ = false;
    });
  }

  static void begin() {
    if (depth_++) return;
    struct sigaction noting = {};
    noting.sa_handler = [](int) { interrupted_ = true; };
    noting.sa_flags = SA_RESTART;
    sigaction(SIGINT, &noting, &usual_);
  }

  static void end() {
    if (!depth_ || --depth_) return;
    sigaction(SIGINT, &usual_, nullptr);
    if (interrupted_.exchange(false)) raise(SIGINT);
  }

 private:
  inline static std::atomic<bool> interrupted_{false};
  inline static std::atomic<int> depth_{0};
  inline static struct sigaction usual_ = {};
};

}  // namespace ovphysx
