/* A stand-in for libamd_smi, of the release given as -DMAJOR= and -DMINOR=. It plays faults that the real one cannot
 * be made to have. Its folder, -DFOLDER=, holds:
 *   gpus    a line for each GPU: bus number and unique id, in hex
 *   gpuN    a line for each value: a field of the table or the name of a call, then its numbers
 *   fault   one word, read at each call
 *   calls   written here: a line for each call */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SINCE(major, minor) (MAJOR * 100 + MINOR >= (major) * 100 + (minor))
enum { NOT_SUPPORTED = 2, NOT_INIT = 32, UNEXPECTED_DATA = 43 };

#if SINCE(27, 0)
typedef uint64_t widened_t;
#else
typedef uint32_t widened_t;
#endif

struct xcp {
    uint32_t gfx_busy_inst[8];
    uint16_t jpeg_busy[SINCE(26, 0) ? 40 : 32], vcn_busy[4];
    uint64_t gfx_busy_acc[8];
#if SINCE(25, 0)
    uint64_t gfx_below_host_limit_acc[8];
#endif
#if SINCE(26, 0)
    uint64_t gfx_below_host_limit_ppt_acc[8], gfx_below_host_limit_thm_acc[8], gfx_low_utilization_acc[8],
        gfx_below_host_limit_total_acc[8];
#endif
#if SINCE(26, 4)
    uint16_t temperature_xcd[8];
#endif
};

struct table {
    struct { uint16_t structure_size; uint8_t format_revision, content_revision; } common_header;
    uint16_t temperature_edge, temperature_hotspot, temperature_mem, temperature_vrgfx, temperature_vrsoc,
        temperature_vrmem, average_gfx_activity, average_umc_activity, average_mm_activity, average_socket_power;
    uint64_t energy_accumulator, system_clock_counter;
    uint16_t average_gfxclk_frequency, average_socclk_frequency, average_uclk_frequency, average_vclk0_frequency,
        average_dclk0_frequency, average_vclk1_frequency, average_dclk1_frequency, current_gfxclk, current_socclk,
        current_uclk, current_vclk0, current_dclk0, current_vclk1, current_dclk1;
    uint32_t throttle_status;
    uint16_t current_fan_speed, pcie_link_width, pcie_link_speed;
    widened_t gfx_activity_acc, mem_activity_acc;
    uint16_t temperature_hbm[4];
    uint64_t firmware_timestamp;
    uint16_t voltage_soc, voltage_gfx, voltage_mem;
    uint64_t indep_throttle_status;
    uint16_t current_socket_power, vcn_activity[4];
    uint32_t gfxclk_lock_status;
    uint16_t xgmi_link_width, xgmi_link_speed;
    uint64_t pcie_bandwidth_acc, pcie_bandwidth_inst, pcie_l0_to_recov_count_acc, pcie_replay_count_acc,
        pcie_replay_rover_count_acc, xgmi_read_data_acc[8], xgmi_write_data_acc[8];
    uint16_t current_gfxclks[8], current_socclks[4], current_vclk0s[4], current_dclk0s[4], jpeg_activity[32];
    widened_t pcie_nak_sent_count_acc, pcie_nak_rcvd_count_acc;
#if SINCE(24, 7)
    uint64_t accumulation_counter, prochot_residency_acc, ppt_residency_acc, socket_thm_residency_acc,
        vr_thm_residency_acc, hbm_thm_residency_acc;
    uint16_t num_partition;
    struct xcp xcp_stats[8];
    widened_t pcie_lc_perf_other_end_recovery;
#endif
#if SINCE(25, 0)
    uint64_t vram_max_bandwidth;
    uint16_t xgmi_link_status[8];
#endif
#if SINCE(26, 4)
    uint16_t temperature_hbm_stacks[12], temperature_mid[2], temperature_aid[2], current_uclk_aid[2],
        current_socclks_mid[2];
    void *apu_metrics;
#endif
};

static struct { unsigned bus; unsigned long id; } gpus[16];
static unsigned gpu_count;
static int started;

static int has_fault(const char *word) {
    char fault[32] = "";
    FILE *file = fopen(FOLDER "/fault", "r");
    if (file && fscanf(file, "%31s", fault) != 1) fault[0] = 0;
    if (file) fclose(file);
    return !strcmp(fault, word);
}

static void note(const char *call) {
    FILE *file = fopen(FOLDER "/calls", "a");
    fprintf(file, "%s\n", call);
    fclose(file);
}

static size_t number_of(void *handle) { return (size_t)handle - 1; }

/* Copies the numbers on the line `name` into `to`. */
static int load(void *handle, const char *name, void *to, size_t width, size_t size) {
    char path[4096], line[4096];
    snprintf(path, sizeof path, FOLDER "/gpu%zu", number_of(handle));
    FILE *file = fopen(path, "r");
    int status = NOT_SUPPORTED;
    while (status && fgets(line, sizeof line, file)) {
        if (strcmp(strtok(line, " \n"), name)) continue;
        char *word;
        for (size_t at = 0; at < size && (word = strtok(NULL, " \n")); at += width) {
            uint64_t value = strtoull(word, NULL, 10);
            memcpy((char *)to + at, &value, width);
        }
        status = 0;
    }
    fclose(file);
    return status;
}

int amdsmi_init(uint64_t flags) {
    note("init");
    puts("the library prints on stdout"), fputs("and on stderr\n", stderr), fflush(stdout);
    while (has_fault("init-hangs")) usleep(10000);
    if (has_fault("init-aborts")) abort();
    if (flags != 2 || has_fault("init-fails")) return 34;
    FILE *file = fopen(FOLDER "/gpus", "r");
    while (fscanf(file, "%x %lx", &gpus[gpu_count].bus, &gpus[gpu_count].id) == 2) gpu_count++;
    started = 1;
    return fclose(file);
}

int amdsmi_get_lib_version(uint32_t *words) {
    if (MAJOR == 24 && !started) return NOT_INIT;
    memcpy(words, MAJOR == 25 ? (uint32_t[]){25, 25, MINOR, 0} : (uint32_t[]){MAJOR, MINOR, 0, 0}, 16);
    return 0;
}

int amdsmi_get_socket_handles(uint32_t *count, void **sockets) {
    for (size_t i = 0; i < gpu_count; i++) sockets[i] = (void *)(gpu_count - i); /* not in bus order */
    return *count = gpu_count, 0;
}

int amdsmi_get_processor_handles(void *socket, uint32_t *count, void **handles) {
    return handles[0] = socket, *count = 1, 0;
}

int amdsmi_get_gpu_device_bdf(void *handle, uint64_t *bdf) { return *bdf = gpus[number_of(handle)].bus << 8, 0; }

int amdsmi_get_gpu_device_uuid(void *handle, unsigned *length, char *uuid) {
    unsigned long id = gpus[number_of(handle)].id;
    snprintf(uuid, *length, "%02lxff74a1-0000-1000-80%02lx-%012lx", id >> 56, id >> 48 & 0xff, id & 0xffffffffffff);
    return 0;
}

#define ONE(field) load(handle, #field, &t->field, sizeof t->field, sizeof t->field)
#define ALL(field) load(handle, #field, t->field, sizeof t->field[0], sizeof t->field)

int amdsmi_get_gpu_metrics_info(void *handle, struct table *t) {
    note("table");
    if (has_fault("table-aborts")) abort();
    if (has_fault("table-fails")) return UNEXPECTED_DATA;
    if (has_fault("table-garbles") && write(0, "garbage!", 8) < 0) abort();
    while (has_fault("table-hangs")) usleep(10000);
    memset(t, 0xff, sizeof *t);
    t->voltage_gfx = 0, t->throttle_status = 0; /* as the real one does, whether or not the driver's table has them */
    ONE(common_header.format_revision), ONE(common_header.content_revision), ONE(temperature_edge);
    ONE(temperature_hotspot), ONE(temperature_mem), ONE(temperature_vrgfx), ONE(temperature_vrsoc);
    ONE(average_gfx_activity), ONE(average_umc_activity), ONE(average_mm_activity), ONE(average_socket_power);
    ONE(energy_accumulator), ONE(system_clock_counter), ONE(current_gfxclk), ONE(current_socclk), ONE(current_uclk);
    ONE(current_vclk0), ONE(current_dclk0), ONE(current_vclk1), ONE(current_dclk1), ONE(current_fan_speed);
    ONE(pcie_link_width), ONE(pcie_link_speed), ONE(gfx_activity_acc), ONE(mem_activity_acc), ONE(voltage_soc);
    ONE(voltage_gfx), ONE(voltage_mem), ONE(indep_throttle_status), ONE(current_socket_power), ALL(vcn_activity);
    ONE(xgmi_link_width), ONE(xgmi_link_speed), ONE(pcie_l0_to_recov_count_acc), ONE(pcie_replay_count_acc);
    ONE(pcie_replay_rover_count_acc), ALL(xgmi_read_data_acc), ALL(xgmi_write_data_acc), ALL(current_gfxclks);
    ALL(current_socclks), ALL(current_vclk0s), ALL(current_dclk0s), ALL(jpeg_activity);
    ONE(pcie_nak_sent_count_acc), ONE(pcie_nak_rcvd_count_acc);
#if SINCE(24, 7)
    ONE(accumulation_counter), ONE(prochot_residency_acc), ONE(ppt_residency_acc), ONE(socket_thm_residency_acc);
    ONE(vr_thm_residency_acc), ONE(hbm_thm_residency_acc), ONE(num_partition), ONE(pcie_lc_perf_other_end_recovery);
    ALL(xcp_stats[0].gfx_busy_inst), ALL(xcp_stats[0].jpeg_busy), ALL(xcp_stats[0].vcn_busy), ALL(xcp_stats[0].gfx_busy_acc);
    ALL(xcp_stats[1].gfx_busy_inst), ALL(xcp_stats[1].jpeg_busy), ALL(xcp_stats[1].vcn_busy), ALL(xcp_stats[1].gfx_busy_acc);
#endif
#if SINCE(25, 0)
    ALL(xgmi_link_status);
#endif
#if SINCE(26, 0)
    ALL(xcp_stats[0].gfx_below_host_limit_ppt_acc), ALL(xcp_stats[0].gfx_below_host_limit_thm_acc);
    ALL(xcp_stats[1].gfx_below_host_limit_ppt_acc), ALL(xcp_stats[1].gfx_below_host_limit_thm_acc);
#endif
    return 0;
}

#ifndef WITHOUT_MEMORY_USAGE
int amdsmi_get_gpu_memory_usage(void *handle, unsigned pool, uint64_t *used) {
    note("memory");
    return load(handle, pool == 0 ? "vram_used" : pool == 2 ? "gtt_used" : "", used, 8, 8);
}
#endif
