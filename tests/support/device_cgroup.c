/* Preloaded to play an unprivileged container: the files of KFD's nodes open, but reading them gives EPERM. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t read(int fd, void *buffer, size_t size) {
    char link[64], path[1024] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/topology/nodes/")) return errno = EPERM, -1;
    return syscall(SYS_read, fd, buffer, size);
}
