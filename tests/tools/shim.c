/* Preloaded in place of the kernel's side of /dev/dri and /dev/kfd. libamd_smi, libhsakmt and libdrm stay real.
 *
 * A device is a sparse file, so making one needs no privilege: its length holds its major and minor number. What it
 * answers about its GPU comes from the simulated /sys. */
#define _GNU_SOURCE
#include <amdgpu_drm.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { SIZE_TAG = 0x414d, DRM_MAJOR_NUMBER = 226, MOST_NODES = 128 };

static int stat_at(int dir, const char *path, struct stat *st, int flags) {
    int result = syscall(SYS_newfstatat, dir, path, st, flags);
    if (result == 0 && S_ISREG(st->st_mode) && st->st_size >> 24 == SIZE_TAG) {
        st->st_rdev = makedev(st->st_size >> 12 & 0xfff, st->st_size & 0xfff);
        st->st_mode = (st->st_mode & ~S_IFMT) | S_IFCHR;
        st->st_size = 0;
    }
    return result;
}
int stat(const char *path, struct stat *st) { return stat_at(AT_FDCWD, path, st, 0); }
int fstat(int fd, struct stat *st) { return stat_at(fd, "", st, AT_EMPTY_PATH); }
int stat64(const char *path, struct stat64 *st) { return stat(path, (struct stat *)st); }
int fstat64(int fd, struct stat64 *st) { return fstat(fd, (struct stat *)st); }

static uint64_t number_in(const char *path) {
    char text[32] = "";
    int fd = open(path, O_RDONLY);
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    return length > 0 ? strtoull(text, NULL, 0) : 0;
}

/* The simulator gives each GPU eight render minors, the first of them on its PCI device. */
static uint64_t attribute(unsigned minor, const char *name) {
    char path[128];
    snprintf(path, sizeof path, "/sys/class/drm/renderD%u/device/%s", minor < 128 ? (minor + 127) & ~7u : minor & ~7u, name);
    return number_in(path);
}

static struct drm_amdgpu_heap_info heap(unsigned minor, const char *total, const char *used) {
    uint64_t size = attribute(minor, total);
    return (struct drm_amdgpu_heap_info){size, size, attribute(minor, used), size};
}

static int amdgpu_info(unsigned minor, const struct drm_amdgpu_info *query) {
    union {
        uint32_t u32;
        uint64_t u64;
        struct drm_amdgpu_info_device device;
        struct drm_amdgpu_info_vram_gtt sizes;
        struct drm_amdgpu_memory_info memory;
        struct drm_amdgpu_info_vbios vbios;
    } reply;
    memset(&reply, 0, sizeof reply);
    struct drm_amdgpu_heap_info vram = heap(minor, "mem_info_vram_total", "mem_info_vram_used");
    struct drm_amdgpu_heap_info gtt = heap(minor, "mem_info_gtt_total", "mem_info_gtt_used");
    size_t size = sizeof reply.u64; /* clamped as by the kernel: release 24 overstates one of its buffers */
    switch (query->query) {
    case AMDGPU_INFO_ACCEL_WORKING: reply.u32 = 1, size = sizeof reply.u32; break;
    case AMDGPU_INFO_READ_MMR_REG: size = sizeof reply.u32; break;
    case AMDGPU_INFO_VRAM_USAGE:
    case AMDGPU_INFO_VIS_VRAM_USAGE: reply.u64 = vram.heap_usage; break;
    case AMDGPU_INFO_GTT_USAGE: reply.u64 = gtt.heap_usage; break;
    case AMDGPU_INFO_VRAM_GTT:
        reply.sizes = (struct drm_amdgpu_info_vram_gtt){vram.total_heap_size, vram.total_heap_size, gtt.total_heap_size};
        size = sizeof reply.sizes;
        break;
    case AMDGPU_INFO_MEMORY:
        reply.memory = (struct drm_amdgpu_memory_info){vram, vram, gtt};
        size = sizeof reply.memory;
        break;
    case AMDGPU_INFO_DEV_INFO:
        reply.device = (struct drm_amdgpu_info_device){
            .device_id = attribute(minor, "device"), .pci_rev = attribute(minor, "revision"), .family = AMDGPU_FAMILY_AI,
            .num_shader_engines = 32, .num_shader_arrays_per_engine = 1, .cu_active_number = 304,
            .vram_type = AMDGPU_VRAM_TYPE_HBM, .vram_bit_width = 8192, .virtual_address_offset = 0x200000,
            .virtual_address_max = 1ull << 47, .virtual_address_alignment = 4096};
        size = sizeof reply.device;
        break;
    case AMDGPU_INFO_VBIOS: size = sizeof reply.vbios; break;
    default: return EINVAL;
    }
    memcpy((void *)(uintptr_t)query->return_pointer, &reply, query->return_size < size ? query->return_size : size);
    return 0;
}

static void put_text(char *to, __kernel_size_t *room, const char *text) {
    size_t length = strlen(text);
    if (to) memcpy(to, text, length < *room ? length : *room);
    *room = length;
}

static int drm_ioctl(unsigned minor, unsigned number, void *argument) {
    if (number == DRM_COMMAND_BASE + DRM_AMDGPU_INFO) return amdgpu_info(minor, argument);
    if (number != _IOC_NR(DRM_IOCTL_VERSION)) return EINVAL;
    struct drm_version *version = argument;
    version->version_major = 3, version->version_minor = 63, version->version_patchlevel = 0;
    put_text(version->name, &version->name_len, "amdgpu");
    put_text(version->date, &version->date_len, "20150101");
    put_text(version->desc, &version->desc_len, "AMD GPU");
    return 0;
}

static void list_apertures(struct kfd_ioctl_get_process_apertures_new_args *list) {
    struct kfd_process_device_apertures *apertures = (void *)(uintptr_t)list->kfd_process_device_apertures_ptr;
    uint32_t count = 0;
    for (int node = 0; node < MOST_NODES && count < list->num_of_nodes; node++) {
        char path[128];
        snprintf(path, sizeof path, "/sys/class/kfd/kfd/topology/nodes/%d/gpu_id", node);
        uint32_t id = number_in(path);
        if (id) apertures[count++] = (struct kfd_process_device_apertures){
            .lds_base = 1ull << 48, .lds_limit = (1ull << 48) + UINT32_MAX, .scratch_base = 2ull << 48,
            .scratch_limit = (2ull << 48) + UINT32_MAX, .gpuvm_base = 1 << 24, .gpuvm_limit = (1ull << 47) - 1, .gpu_id = id};
    }
    list->num_of_nodes = count;
}

static int kfd_ioctl(unsigned number, void *argument) {
    switch (number) {
    case _IOC_NR(AMDKFD_IOC_GET_VERSION): *(struct kfd_ioctl_get_version_args *)argument = (struct kfd_ioctl_get_version_args){1, 17}; return 0;
    case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW): list_apertures(argument); return 0;
    case _IOC_NR(AMDKFD_IOC_ACQUIRE_VM):
    case _IOC_NR(AMDKFD_IOC_SET_MEMORY_POLICY): return 0;
    default: return EINVAL;
    }
}

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    struct stat st;
    unsigned type = _IOC_TYPE(request), number = _IOC_NR(request);
    if ((type != 'd' && type != 'K') || fstat(fd, &st)) return syscall(SYS_ioctl, fd, request, argument);
    int error = major(st.st_rdev) == DRM_MAJOR_NUMBER ? drm_ioctl(minor(st.st_rdev), number, argument) : kfd_ioctl(number, argument);
    return error ? (errno = error, -1) : 0;
}
