/* Preloaded in place of the kernel's side of /dev/hsmp, which is a plain file that holds the protocol's version.
 * Each message is noted in FOLDER/messages. $HSMP_ERROR is "ID ERRNO" for one that fails on socket 0. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct message {
    uint32_t id;
    uint16_t arguments, results;
    uint32_t words[8];
    uint16_t socket;
};

static int answer(int fd, struct message *message) {
    char version = 0;
    unsigned failing, error;
    if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY || pread(fd, &version, 1, 0) != 1) abort();
    FILE *notes = fopen(FOLDER "/messages", "a");
    fprintf(notes, "%#x@%u\n", message->id, message->socket);
    fclose(notes);
    if (message->arguments || message->results != 1 + (message->id == 0x0f)) return EINVAL;
    if (sscanf(getenv("HSMP_ERROR") ?: "", "%x %u", &failing, &error) == 2 && failing == message->id && !message->socket) return error;
    switch (message->id) {
    case 0x03: return *message->words = version - '0', 0;
    case 0x04: return *message->words = 187500 + 1000 * message->socket, 0;
    case 0x06: return *message->words = 320000, 0;
    case 0x07: return *message->words = message->socket ? UINT32_MAX : 340000, 0;
    case 0x0b: return *message->words = message->socket, 0;
    case 0x0f: return message->words[0] = 2000, message->words[1] = 2200, 0;
    case 0x11: return *message->words = 37, 0;
    case 0x14: return *message->words = 576u << 20 | 92 << 8 | 16, 0;
    default: abort();
    }
}

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (request != 0xC02CF800) return syscall(SYS_ioctl, fd, request, argument);
    return (errno = answer(fd, argument)) ? -1 : 0;
}
