/* Preloaded beside the stand-in for librocprofiler-sdk: the process's capabilities, and a /dev/kfd that is FOLDER/kfd.
 * That file holds the interface's minor version, and the number of its profiler ioctl in hex. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int mode = va_arg(arguments, int);
    va_end(arguments);
    if (!strcmp(path, "/dev/kfd")) path = FOLDER "/kfd";
    if (!strcmp(path, "/proc/self/status")) path = FOLDER "/status";
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    uint32_t *words = va_arg(arguments, uint32_t *), minor, profiler;
    va_end(arguments);
    if (_IOC_TYPE(request) != 'K') return syscall(SYS_ioctl, fd, request, words);
    char text[32] = "";
    if (pread(fd, text, sizeof text - 1, 0) < 0 || sscanf(text, "%u %x", &minor, &profiler) != 2) abort();
    if (_IOC_NR(request) == 1) return words[0] = 1, words[1] = minor, 0;
    if (words[0] != 2) abort(); /* any other operation would change the GPU */
    return _IOC_NR(request) == profiler ? 0 : (errno = ENOTTY, -1);
}
