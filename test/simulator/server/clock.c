// Preloaded into redis-server. Its wall clock becomes the count of microseconds in the file on descriptor 3.
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static int64_t now(void) {
  static volatile int64_t *microseconds;
  if (!microseconds) microseconds = mmap(NULL, sizeof *microseconds, PROT_READ, MAP_SHARED, 3, 0);
  return *microseconds;
}

int gettimeofday(struct timeval *restrict result, void *restrict zone) {
  int64_t time = now();
  result->tv_sec = time / 1000000;
  result->tv_usec = time % 1000000;
  return 0;
}

time_t time(time_t *result) {
  time_t seconds = now() / 1000000;
  if (result) *result = seconds;
  return seconds;
}

// The server dies with the simulator, even if that is killed.
__attribute__((constructor)) static void follow_parent(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != atoi(getenv("SIMULATOR_PID"))) _exit(1);
}
