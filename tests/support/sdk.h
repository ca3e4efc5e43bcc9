/* The types of the stand-in for librocprofiler-sdk: AMD's own where its headers are at hand. */
#include <stddef.h>
#include <stdint.h>

#ifdef AMD_HEADERS
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/registration.h>
typedef rocprofiler_agent_id_t handle;
typedef rocprofiler_status_t status;
typedef rocprofiler_counter_record_dimension_info_t dimension;
typedef rocprofiler_counter_record_t record;
#else
typedef struct { uint64_t handle; } handle;
typedef enum {
    ROCPROFILER_STATUS_ERROR = 1,
    ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_STARTED = 11,
    ROCPROFILER_STATUS_ERROR_CONTEXT_ID_NOT_ZERO = 13,
    ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED = 16,
    ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI = 18,
    ROCPROFILER_STATUS_ERROR_HSA_NOT_LOADED = 22,
    ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES = 29,
    ROCPROFILER_STATUS_ERROR_NO_PROFILE_QUEUE = 34,
    ROCPROFILER_STATUS_ERROR_AGENT_MISMATCH = 36,
    ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT = 38,
    ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED = 39,
} status;
typedef struct { const char *name; size_t size; uint64_t id; } dimension;
typedef struct { uint64_t id; double counter_value; uint64_t rest[3]; } record;

/* A field at a byte offset, as a member of a union. */
#define AT(offset, type, name) struct { char before_##name[offset]; type name; }
typedef union {
    char as_large_as_in_rocm_6_4[304];
    uint64_t size;
    AT(8, handle, id);
    AT(16, uint32_t, type);
    AT(24, uint32_t, simd_count);
    AT(68, uint32_t, num_xcc);
    AT(72, uint32_t, cu_count);
    AT(100, uint32_t, gfx_target_version);
    AT(148, struct { uint32_t Value; }, fw_version);
    AT(192, uint64_t, gpu_id);
    AT(248, const char *, name);
    AT(280, uint32_t, node_id);
} rocprofiler_agent_v0_t;
typedef uint32_t rocprofiler_agent_version_t;
typedef status (*rocprofiler_query_available_agents_cb_t)(uint32_t, const void **, size_t, void *);
typedef struct { size_t size; const char *name; uint32_t handle; } rocprofiler_client_id_t;
typedef struct {
    size_t size;
    int (*initialize)(void *, void *);
    void (*finalize)(void *);
    void *tool_data;
} rocprofiler_tool_configure_result_t;
typedef rocprofiler_tool_configure_result_t *(*rocprofiler_configure_func_t)(uint32_t, const char *, uint32_t, rocprofiler_client_id_t *);
#endif

/* The headers that can be had without ROCm lack this one. */
typedef struct {
    handle id;
    const char *name, *description, *block, *expression;
    uint8_t is_constant : 1, is_derived : 1;
} counter_info;
