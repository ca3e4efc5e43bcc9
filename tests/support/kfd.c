/* Preloaded beside the stand-in for librocprofiler-sdk: the process's capabilities, and a /dev/kfd that is FOLDER/kfd.
 * That file holds the interface's minor version, the number of its profiler ioctl in hex, and the KFD id of an agent
 * that another profiler has locked. While FOLDER/resetting exists, opening it fails as it does in a reset,
 * and adds a byte to that file. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SET_LOCK = 0, TELL_VERSION = 2 };
static bool held[64];

/* The simulator's KFD ids leave room for eight partitions of each GPU, which share a lock. */
int stand_in_lock(uint32_t id, bool take) {
    bool *lock = &held[(id - 40000) / 8];
    if (*lock == take) return take ? EALREADY : EINVAL;
    return *lock = take, 0;
}

bool stand_in_holds_a_lock(void) { return memchr(held, true, sizeof held); }

int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int mode = va_arg(arguments, int);
    va_end(arguments);
    int refusals = strcmp(path, "/dev/kfd") ? -1 : syscall(SYS_openat, AT_FDCWD, FOLDER "/resetting", O_WRONLY | O_APPEND);
    if (refusals >= 0 && write(refusals, "x", 1) == 1) return close(refusals), errno = EINVAL, -1;
    if (!strcmp(path, "/dev/kfd")) path = FOLDER "/kfd";
    if (!strcmp(path, "/proc/self/status")) path = FOLDER "/status";
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    uint32_t *words = va_arg(arguments, uint32_t *), minor, profiler, taken = 0;
    va_end(arguments);
    if (_IOC_TYPE(request) != 'K') return syscall(SYS_ioctl, fd, request, words);
    char text[32] = "";
    if (pread(fd, text, sizeof text - 1, 0) < 0 || sscanf(text, "%u %x %u", &minor, &profiler, &taken) < 2) abort();
    if (_IOC_NR(request) == 1) return words[0] = 1, words[1] = minor, 0;
    if (_IOC_NR(request) != profiler) return errno = ENOTTY, -1;
    if (words[0] == TELL_VERSION) return 0;
    if (words[0] != SET_LOCK || words[3]) abort(); /* anything else would change the GPU */
    errno = words[1] == taken ? EBUSY : stand_in_lock(words[1], words[2]);
    return errno ? -1 : 0;
}
