/* A stand-in for librocprofiler-sdk that keeps to its calling rules, and has a switch for each of its traps.
 *
 * It is driven by files in FOLDER:
 *   agents     a line for each: KFD id, GPU, gfx version, XCCs, CUs, SIMDs, CP firmware, bonus, performance level's file
 *   countersN  a line for each counter of GPU N: name, block or -, value, step, dimensions, expression or -
 *   switches   words, read on every call
 *   calls      what it was asked; a line that starts with "misuse" is a broken rule
 * A counter's Nth record is value + N * step + the agent's bonus.
 *
 * With -DHSA this is libhsa-runtime64 instead. With -DAMD_HEADERS its structs are AMD's own. */
#ifdef HSA
int stand_in_start_runtime(void); /* resolves only if the SDK was loaded with RTLD_GLOBAL */
int hsa_init(void) { return stand_in_start_runtime(); }
#else
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "sdk.h"

#if VERSION < 10000
#define rocprofiler_create_counter_config rocprofiler_create_profile_config
#define rocprofiler_destroy_counter_config rocprofiler_destroy_profile_config
#endif
#define LOCKS_UNTIL_EXIT (VERSION < 10100)

enum { MOST_AGENTS = 80, MOST_COUNTERS = 128, MOST_CONFIGS = 4096, AGENT_SHIFT = 10 };
static const char *const DIMENSIONS[] = {"", "XCC", "AID", "SHADER_ENGINE", "AGENT", "SHADER_ARRAY", "WGP", "INSTANCE", "CHANNEL"};

struct counter {
    char name[64], block[16], expression[128];
    double value, step;
    size_t rank, sizes[6], ids[6];
};
static struct agent {
    rocprofiler_agent_v0_t public;
    int gpu, bonus;
    char level_file[512];
    size_t count;
    struct counter counters[MOST_COUNTERS];
    void (*choose)(handle, handle, status (*)(handle, handle), void *);
    void *choose_data;
    bool locked, active, counting;
    uint64_t config;
    double started;
} agents[MOST_AGENTS];
static struct config {
    struct agent *agent;
    size_t count;
    uint64_t counters[64];
} configs[MOST_CONFIGS];
static size_t agent_count, config_count = 1;
static uint64_t last_context;
static struct agent *contexts[MOST_AGENTS + 1];
static bool initializing, configured, runtime_started;

int stand_in_lock(uint32_t id, bool take); /* in kfd.c */
bool stand_in_holds_a_lock(void);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void note(const char *format, ...) {
    FILE *file = fopen(FOLDER "/calls", "a");
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fputc('\n', file);
    fclose(file);
}

static status misuse(const char *what, status result) { return note("misuse: %s", what), result; }

/* A switch holds for all agents, or as NAME@KFD_ID for one. */
static bool on(const char *prefix, const char *name, const struct agent *agent) {
    char word[96], for_all[96], for_one[96];
    snprintf(for_all, sizeof for_all, "%s%s", prefix, name);
    snprintf(for_one, sizeof for_one, "%s%s@%lu", prefix, name, agent ? agent->public.gpu_id : 0);
    bool found = false;
    FILE *file = fopen(FOLDER "/switches", "r");
    while (fscanf(file, "%95s", word) == 1) found |= !strcmp(word, for_all) || !strcmp(word, for_one);
    fclose(file);
    return found;
}

/* Whether the call is to fail, if it returns at all. */
static bool trap(const char *call, const struct agent *agent) {
    if (on("abort:", call, agent)) {
        struct rlimit core;
        getrlimit(RLIMIT_CORE, &core);
        if (core.rlim_cur > 1) note("misuse: a core dump is allowed");
        fprintf(stderr, "F0101 Check failed: %s\n", call);
        abort();
    }
    if (on("hang:", call, agent))
        for (note("hanging");;) pause();
    if (on("slow:", call, agent)) usleep(300000);
    if (on("noise:", call, agent))
        for (int line = 0; line < 200000; line++) fprintf(stderr, "W0101 noise noise noise\n"), puts("noise");
    return on("fail:", call, agent);
}

static void read_counters(struct agent *agent) {
    char path[512], shape[128];
    snprintf(path, sizeof path, FOLDER "/counters%d", agent->gpu);
    FILE *file = fopen(path, "r");
    for (struct counter *c = agent->counters;
         fscanf(file, "%63s %15s %lf %lf %127s %127s", c->name, c->block, &c->value, &c->step, shape, c->expression) == 6; c++) {
        for (char *name = strtok(shape, "=,"); name; name = strtok(NULL, "=,"), c->rank++) {
            while (strcmp(DIMENSIONS[c->ids[c->rank]], name)) c->ids[c->rank]++;
            c->sizes[c->rank] = atoi(strtok(NULL, "=,"));
        }
        if (*c->block == '-') *c->block = 0;
        if (*c->expression == '-') *c->expression = 0;
        agent->count++;
    }
    fclose(file);
}

static void read_agents(void) {
    agents->public.type = 1, agents->public.name = "CPU", agent_count = 1;
    FILE *file = fopen(FOLDER "/agents", "r");
    for (unsigned firmware;; agent_count++) {
        struct agent *agent = &agents[agent_count];
        rocprofiler_agent_v0_t *its = &agent->public;
        if (fscanf(file, "%lu %d %u %u %u %u %u %d %511s", &its->gpu_id, &agent->gpu, &its->gfx_target_version, &its->num_xcc,
                   &its->cu_count, &its->simd_count, &firmware, &agent->bonus, agent->level_file) != 9) break;
        its->size = sizeof *its, its->id.handle = 700 + agent_count, its->type = 2, its->node_id = agent_count;
        its->fw_version.Value = firmware | 9 << 10;
        its->name = on("", "no_render_node", agent) ? "" : "gfx";
        read_counters(agent);
    }
    fclose(file);
}

static struct agent *agent_of(handle id) { return &agents[id.handle - 700]; }

/* ROCR_VISIBLE_DEVICES counts the GPUs that can be opened, in the order of their nodes. */
static bool is_visible(const struct agent *agent) {
    char list[512], own[16];
    int index = 0;
    for (const struct agent *earlier = agents + 1; earlier < agent; earlier++) index += !!*earlier->public.name;
    snprintf(list, sizeof list, ",%s,", getenv("ROCR_VISIBLE_DEVICES") ?: "");
    snprintf(own, sizeof own, ",%d,", index);
    return !getenv("ROCR_VISIBLE_DEVICES") || strstr(list, own);
}

static void lock(struct agent *agent) {
    static const char *const warnings[][2] = {
        {"lock:permission", "Device %lu could not be locked for profiling due to lack of permissions"},
        {"lock:busy", "Device %lu has a profiler attached to it"},
        {"lock:kernel", "Driver/Kernel version does not support locking device %lu"},
        {"lock:other", "Failed to lock device %lu"}};
    const char *level = getenv("ROCPROFILER_LOG_LEVEL") ?: "error";
    agent->locked = !on("", "silent_lock", agent);
    for (size_t each = 0; each < 4; each++) {
        if (!on("", warnings[each][0], agent)) continue;
        agent->locked = false;
        if (!strcmp(level, "warning") && !getenv("ROCPROFILER_LOG_DIR")) fprintf(stderr, warnings[each][1], agent->public.id.handle);
    }
    if (agent->locked && stand_in_lock(agent->public.gpu_id, true)) agent->locked = false, note("misuse: locked twice");
}

static void at_exit(void) {
    trap("exit", NULL);
    for (size_t each = 0; each < agent_count; each++)
        if (agents[each].active) note("misuse: exit with a context active");
    if (stand_in_holds_a_lock()) note("misuse: exit with a lock");
    note("exit");
}

status rocprofiler_force_configure(rocprofiler_configure_func_t configure) {
    if (configured || runtime_started) return misuse("configured late", ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED);
    configured = true;
    note("load");
    if (trap("configure", NULL)) return ROCPROFILER_STATUS_ERROR;
    read_agents();
    atexit(at_exit);
    rocprofiler_client_id_t client = {0};
    rocprofiler_tool_configure_result_t *result = configure(VERSION, "stand-in", 0, &client);
    if (client.name || client.size) note("misuse: client id written");
    if (result && result->size != sizeof *result) return misuse("result size", ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI);
    initializing = true;
    if (result) result->initialize(NULL, result->tool_data);
    initializing = false;
    return 0;
}

int stand_in_start_runtime(void) {
    if (runtime_started) return misuse("second hsa_init", 1);
    int kfd = open(FOLDER "/kfd", O_RDWR);
    if (kfd < 0 || trap("runtime", NULL)) return 0x1008;
    flock(kfd, LOCK_SH); /* by which a test sees that it is held */
    for (size_t each = 1; each < agent_count && last_context; each++)
        if (*agents[each].public.name && is_visible(&agents[each])) note("queue %lu", agents[each].public.gpu_id);
    runtime_started = true;
    return 0;
}

status rocprofiler_query_available_agents(rocprofiler_agent_version_t version, rocprofiler_query_available_agents_cb_t callback,
                                          size_t size, void *data) {
    if (version != 1 || size > 304) return misuse("agent size", ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI);
    const void *backwards[MOST_AGENTS];
    for (size_t each = 0; each < agent_count; each++) backwards[each] = &agents[agent_count - 1 - each].public;
    return callback(version, backwards, agent_count, data);
}

status rocprofiler_create_context(handle *context) {
    if (!initializing) return misuse("context outside initialize", ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED);
    if (context->handle) return misuse("context not preset", ROCPROFILER_STATUS_ERROR_CONTEXT_ID_NOT_ZERO);
    context->handle = ++last_context;
    return 0;
}

status rocprofiler_configure_device_counting_service(handle context, handle buffer, handle id, void *choose, void *data) {
    if (!initializing || buffer.handle) return misuse("service outside initialize", ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED);
    struct agent *agent = contexts[context.handle] = agent_of(id);
    agent->choose = choose, agent->choose_data = data;
    if (agent->public.gfx_target_version == 90402 && (agent->public.fw_version.Value & 1023) < 186) note("misuse: old firmware");
    if (LOCKS_UNTIL_EXIT) lock(agent);
    return 0;
}

/* A listed handle holds its agent. With `changed_handles`, a record's handle has a further bit. */
static struct counter *counter_of(uint64_t id) { return &agents[id >> AGENT_SHIFT & 127].counters[id & (MOST_COUNTERS - 1)]; }

status rocprofiler_iterate_agent_supported_counters(handle id, status (*callback)(handle, handle *, size_t, void *), void *data) {
    struct agent *agent = agent_of(id);
    if (!runtime_started) return misuse("counters before hsa_init", ROCPROFILER_STATUS_ERROR_HSA_NOT_LOADED);
    if (trap("list", agent)) return ROCPROFILER_STATUS_ERROR;
    if (!agent->count) return ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED;
    handle *list = calloc(agent->count, sizeof *list);
    for (size_t each = 0; each < agent->count; each++) list[each].handle = (agent - agents) << AGENT_SHIFT | each;
    status result = callback(id, list, agent->count, data);
    explicit_bzero(list, agent->count * sizeof *list);
    free(list);
    return result;
}

status rocprofiler_query_counter_info(handle id, uint32_t version, counter_info *info) {
    if (version != 1) return misuse("counter info version", ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI);
    struct counter *counter = counter_of(id.handle);
    *info = (counter_info){id, counter->name, "Counts\tthings,\nas <b>AMD</b> has it.", counter->block, counter->expression,
                           .is_derived = !!*counter->expression};
    return 0;
}

status rocprofiler_iterate_counter_dimensions(handle id, status (*callback)(handle, const dimension *, size_t, void *), void *data) {
    struct counter *counter = counter_of(id.handle);
    dimension list[6];
    char names[6][32];
    /* Their order is arbitrary, and need not be the same in two processes. */
    for (size_t each = 0; each < counter->rank; each++) {
        size_t from = (each + getpid()) % counter->rank, size = counter->sizes[from];
        snprintf(names[each], sizeof *names, "DIMENSION_%s", DIMENSIONS[counter->ids[from]]);
        list[each] = (dimension){names[each], on("", "wrong_sizes", NULL) ? 1 : size, counter->ids[from]};
    }
    return callback(id, list, counter->rank, data);
}

/* The hardware counters of one block, or of all, that a config needs. */
static size_t slots_taken(const struct config *config, const char *block) {
    size_t taken = 0;
    for (size_t raw = 0; raw < config->agent->count; raw++) {
        const struct counter *input = &config->agent->counters[raw];
        bool needed = false;
        for (size_t each = 0; each < config->count; each++)
            needed |= counter_of(config->counters[each]) == input || strstr(counter_of(config->counters[each])->expression, input->name);
        taken += needed && *input->block && (!block || !strcmp(input->block, block));
    }
    return taken;
}

status rocprofiler_create_counter_config(handle id, handle *counters, size_t count, handle *made) {
    if (made->handle) return misuse("config not preset", ROCPROFILER_STATUS_ERROR);
    struct config *config = &configs[config_count];
    *config = (struct config){agent_of(id), count, {0}};
    for (size_t each = 0; each < count; each++) {
        config->counters[each] = counters[each].handle;
        if (&agents[counters[each].handle >> AGENT_SHIFT] != config->agent) return misuse("another agent's counter", ROCPROFILER_STATUS_ERROR);
        if (on("refuse:", counter_of(counters[each].handle)->name, NULL)) return ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT;
    }
    if (slots_taken(config, "SQ") > 8 || slots_taken(config, NULL) > 10) misuse("too many counters", 0), abort();
    if (slots_taken(config, "TCC") > (on("", "three_tcc_slots", NULL) ? 3 : 4) || slots_taken(config, "GL2C") > 4 ||
        slots_taken(config, "GRBM") > 2 || slots_taken(config, "TA") > 2)
        return ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT;
    made->handle = config_count++;
    return 0;
}

status rocprofiler_destroy_counter_config(handle config) { return configs[config.handle].agent = NULL, 0; }

static status set_config(handle context, handle config) {
    if (configs[config.handle].agent != contexts[context.handle]) return misuse("wrong config", ROCPROFILER_STATUS_ERROR_AGENT_MISMATCH);
    contexts[context.handle]->config = config.handle;
    return 0;
}

status rocprofiler_start_context(handle context) {
    struct agent *agent = contexts[context.handle];
    if (agent->active) return misuse("start without stop", 0);
    agent->active = true, agent->config = 0;
    if (!runtime_started) return misuse("start before hsa_init", ROCPROFILER_STATUS_ERROR_HSA_NOT_LOADED);
    if (!is_visible(agent)) return misuse("agent hidden from HSA", ROCPROFILER_STATUS_ERROR);
    if (!LOCKS_UNTIL_EXIT) lock(agent);
    if (trap("start", agent)) return ROCPROFILER_STATUS_ERROR_NO_PROFILE_QUEUE;
    agent->choose(context, agent->public.id, set_config, agent->choose_data);
    char names[1024] = "";
    for (size_t each = 0; each < configs[agent->config].count; each++)
        strcat(strcat(names, " "), counter_of(configs[agent->config].counters[each])->name);
    note("start %lu%s", agent->public.gpu_id, names);
    agent->counting = true, agent->started = now();
    return 0;
}

status rocprofiler_stop_context(handle context) {
    struct agent *agent = contexts[context.handle];
    trap("stop", agent);
    agent->active = agent->counting = false;
    if (agent->locked && !LOCKS_UNTIL_EXIT) agent->locked = false, stand_in_lock(agent->public.gpu_id, false);
    return 0;
}

static bool reads_zero(const struct agent *agent, const struct counter *counter) {
    char level[32] = "", quoted[80];
    FILE *file = fopen(agent->level_file, "r");
    if (file && fscanf(file, "%31s", level)) fclose(file);
    snprintf(quoted, sizeof quoted, " %s ", counter->name);
    bool is_gated = agent->public.gfx_target_version >= 100000 && strcmp(level, "profile_standard");
    return on("", "zeros", agent) || (!agent->locked && strcmp(counter->block, "GRBM")) ||
           (is_gated && !strstr(" GRBM_COUNT GRBM_GUI_ACTIVE SQ_WAVES SQ_BUSY_CYCLES ", quoted));
}

status rocprofiler_sample_device_counting_service(handle context, uint64_t data, uint32_t flags, record *records, size_t *room) {
    struct agent *agent = contexts[context.handle];
    if (!agent->counting || flags) return misuse("sample without start", ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_STARTED);
    double scale = on("", "per_second", agent) ? now() - agent->started : 1;
    if (trap("sample", agent)) return ROCPROFILER_STATUS_ERROR;
    const struct config *config = &configs[agent->config];
    uint64_t changed = on("", "changed_handles", agent) ? MOST_COUNTERS : 0;
    size_t count = 0;
    for (size_t each = config->count; each--;) {
        const struct counter *counter = counter_of(config->counters[each]);
        size_t places = !on("omit:", counter->name, agent);
        for (size_t axis = 0; axis < counter->rank; axis++) places *= counter->sizes[axis];
        bool is_zero = reads_zero(agent, counter), saturates = on("saturate:", counter->name, agent);
        for (size_t place = 0; place < places; place++, count++) {
            uint64_t id = (config->counters[each] | changed) << 47;
            for (size_t axis = 0, rest = place; axis < counter->rank; rest /= counter->sizes[axis++])
                id |= (rest % counter->sizes[axis]) << (counter->ids[axis] == 8 ? 42 : 6 * (counter->ids[axis] - 1));
            double value = is_zero ? 0 : (counter->value + counter->step * place + agent->bonus) * scale;
            if (count < *room) records[count] = (record){.id = id, .counter_value = saturates && place == 1 ? 4294967295. : value};
        }
    }
    bool fits = count <= *room;
    *room = count;
    return fits ? 0 : ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES;
}

status rocprofiler_query_record_counter_id(uint64_t id, handle *counter) { return counter->handle = id >> 47, 0; }

status rocprofiler_query_record_dimension_position(uint64_t id, uint64_t axis, size_t *position) {
    return *position = axis == 8 ? id >> 42 & 31 : id >> 6 * (axis - 1) & 63, 0;
}

const char *rocprofiler_get_status_name(status result) { return result == 34 ? "ROCPROFILER_STATUS_ERROR_NO_PROFILE_QUEUE" : NULL; }
#endif
