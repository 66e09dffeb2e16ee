// The few events of a profile that concern NCCL, as Kineto's ChromeTraceLogger writes them.
#include <math.h>
#include <string.h>

#include "analyzers/model/job.h"
#include "analyzers/read/profile.h"
#include "analyzers/read/torch_terms.h"

#define LARGEST_ID (INT64_C(1) << 53)
#define LATEST_MICROSECOND 4e15
#define STEP_PREFIX "ProfilerStep#"
#define HOLDS(text, size, word) memmem(text, size, word, sizeof(word) - 1)

enum {
    SHORTEST_WAIT = 20000, // a shorter call has not blocked
    MAX_KERNEL_NAMES = 4096,
};

struct profile_scan {
    struct profile *profile;
    GHashTable *names;   // to their numbers
    GHashTable *threads; // that call NCCL
    // In the second pass. Ids count the runtime's calls, so kernels are sorted by them.
    GHashTable *correlations;
};

struct profile_scan *profile_scan_new(struct profile *profile)
{
    struct profile_scan *scan = g_new(struct profile_scan, 1);
    *scan = (struct profile_scan){.profile = profile,
                                  .names = g_hash_table_new(g_str_hash, g_str_equal),
                                  .threads = g_hash_table_new(NULL, NULL)};
    return scan;
}

void profile_scan_free(struct profile_scan *scan)
{
    g_hash_table_unref(scan->names);
    g_hash_table_unref(scan->threads);
    g_clear_pointer(&scan->correlations, g_hash_table_unref);
    g_free(scan);
}

// A quick look at an event's text spares parsing nearly all of them.
bool profile_scan_wants(const struct profile_scan *scan, const char *text, size_t size)
{
    if (!scan->correlations)
        return (HOLDS(text, size, "nccl") || HOLDS(text, size, "\"record_param_comms\"") ||
                HOLDS(text, size, "\"" STEP_PREFIX)) &&
               !HOLDS(text, size, "\"python_function\"");
    const char *key = HOLDS(text, size, "\"correlation\"");
    if (!key)
        return false;
    // The stream's window is terminated.
    const char *digits = key + strlen("\"correlation\"");
    int64_t correlation = g_ascii_strtoll(digits + strspn(digits, ": \t\r\n"), NULL, 10);
    return g_hash_table_contains(scan->correlations, KEY(correlation)) ||
           HOLDS(text, size, "Synchronize") || HOLDS(text, size, "Memcpy");
}

static int64_t id_at(const json_t *object, const char *key)
{
    return json_whole(json_object_get(object, key), LARGEST_ID);
}

// From microseconds; -1 if it is no time.
static int64_t nanos_at(const json_t *event, const char *key, double limit)
{
    const json_t *value = json_object_get(event, key);
    double whole, micros = json_is_number(value) ? json_number_value(value) : -1;
    if (!(micros >= 0 && micros <= limit))
        return -1;
    double fraction = modf(micros, &whole);
    return (int64_t)whole * 1000 + llround(fraction * 1000);
}

// Before PyTorch described collectives, only an annotation's shapes gave a size.
static int64_t elements_in(const json_t *shapes)
{
    const json_t *shape = json_array_get(shapes, 0);
    if (json_array_size(shapes) != 1 || json_array_size(shape) == 0)
        return NOT_RECORDED;
    double elements = 1;
    for (size_t axis = 0; axis < json_array_size(shape); axis++)
        elements *= (double)json_whole(json_array_get(shape, axis), LARGEST_ID);
    return elements >= 0 && elements <= LARGEST_ID ? (int64_t)elements : NOT_RECORDED;
}

static struct profile_call call_titled(const char *text, const json_t *arguments)
{
    struct torch_title title = torch_title(text);
    const json_t *type = json_array_get(json_object_get(arguments, "Input type"), 0);
    return (struct profile_call){
        .operation = title.operation,
        .peer = title.peer,
        .global_peer = NOT_RECORDED,
        .sequence = NOT_RECORDED,
        .count = title.size == SIZE_OF_INPUT ? elements_in(json_object_get(arguments, "Input Dims"))
                                             : NOT_RECORDED,
        .datatype = torch_datatype(json_string_value(type) ?: ""),
        .is_title = true};
}

static struct profile_call call_described(struct profile *profile, const json_t *arguments)
{
    struct torch_title title = torch_title(json_text_at(arguments, "Collective name"));
    const char *count = title.size == SIZE_OF_INPUT ? "In msg nelems" : "Out msg nelems";
    const char *peer = title.operation == OPERATION_SEND ? "Dst Rank" : "Src Rank";
    if (title.operation == OPERATION_OTHER)
        return call_titled("", NULL);
    return (struct profile_call){
        .operation = title.operation,
        .group = profile_group_in(profile, arguments),
        .peer = NOT_RECORDED,
        .global_peer = (int32_t)json_whole(json_object_get(arguments, peer), MAX_RANKS),
        .group_size = (int32_t)json_whole(json_object_get(arguments, "Group size"), MAX_RANKS),
        .sequence = id_at(arguments, "Seq"),
        .count = title.size == SIZE_VARIES ? NOT_RECORDED : id_at(arguments, count),
        .datatype = torch_datatype(json_text_at(arguments, "dtype"))};
}

static unsigned name_number(struct profile_scan *scan, const char *name)
{
    GPtrArray *names = scan->profile->names;
    g_autofree char *text = g_strndup(name, MIN(strcspn(name, "("), PROFILE_LONGEST_NAME));
    unsigned number = GPOINTER_TO_UINT(g_hash_table_lookup(scan->names, text));
    if (number || names->len == MAX_KERNEL_NAMES)
        return number;
    g_hash_table_insert(scan->names, text, GUINT_TO_POINTER(names->len + 1));
    g_ptr_array_add(names, g_steal_pointer(&text));
    return names->len;
}

static void add_kernel(struct profile_scan *scan, const char *name, struct profile_span span,
                       const json_t *arguments)
{
    static const char *const families[] = {"ncclDevKernel", "ncclKernel", "ncclSymDevKernel",
                                           "ncclSymkDevKernel"};
    struct profile *profile = scan->profile;
    bool is_nccl = false;
    for (unsigned i = 0; i < G_N_ELEMENTS(families); i++)
        is_nccl |= strstr(name, families[i]) != NULL;
    // CUPTI gives no times for a kernel that had not run when the profile ended.
    if (!is_nccl || span.begin == 0)
        return;
    int64_t device = id_at(arguments, "device");
    profile->has_several_devices |= profile->kernels->len > 0 && device != profile->device;
    profile->device = device;
    struct profile_kernel kernel = {.start = span.begin,
                                    .end = span.end,
                                    .correlation = id_at(arguments, "correlation"),
                                    .stream = id_at(arguments, "stream"),
                                    .described = call_described(profile, arguments),
                                    .name = name_number(scan, name)};
    g_array_append_val(profile->kernels, kernel);
}

static void add_call(struct profile_scan *scan, struct profile_call call, struct profile_span span,
                     const json_t *event)
{
    call.begin = span.begin;
    call.end = span.end;
    call.thread = id_at(event, "tid");
    // Waits are recorded like calls, and a group of one rank launches no kernel of NCCL's.
    if (call.operation == OPERATION_OTHER || call.group_size == 1)
        return;
    g_hash_table_add(scan->threads, KEY(call.thread));
    g_array_append_val(scan->profile->calls, call);
}

static void find_work(struct profile_scan *scan, const json_t *event, struct profile_span span)
{
    const char *name = json_text_at(event, "name"), *category = json_text_at(event, "cat");
    const json_t *arguments = json_object_get(event, "args");
    if (g_ascii_strcasecmp(category, "kernel") == 0) {
        add_kernel(scan, name, span, arguments);
    } else if (g_str_has_prefix(category, "gpu_")) {
        return; // an annotation, drawn again over its kernels
    } else if (strcmp(name, "record_param_comms") == 0) {
        add_call(scan, call_described(scan->profile, arguments), span, event);
    } else if (g_str_has_prefix(name, "nccl:")) {
        add_call(scan, call_titled(name, arguments), span, event);
    } else if (g_str_has_prefix(name, STEP_PREFIX)) {
        span.number = CLAMP(g_ascii_strtoll(name + strlen(STEP_PREFIX), NULL, 10), 0, LARGEST_ID);
        g_array_append_val(scan->profile->steps, span);
    }
}

static int by_correlation(const void *left, const void *right)
{
    const struct profile_kernel *a = left, *b = right;
    return COMPARE(a->correlation, b->correlation) ?: COMPARE(a->start, b->start);
}

void profile_scan_again(struct profile_scan *scan)
{
    const struct profile *profile = scan->profile;
    g_array_sort(profile->kernels, by_correlation);
    scan->correlations = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < profile->kernels->len; i++)
        g_hash_table_add(scan->correlations, KEY(PROFILE_KERNEL(profile, i)->correlation));
}

// The index of the first kernel whose correlation id is not less.
static unsigned kernel_from(const struct profile *profile, int64_t correlation)
{
    unsigned low = 0;
    for (unsigned high = profile->kernels->len; low < high;) {
        unsigned middle = (low + high) / 2;
        if (PROFILE_KERNEL(profile, middle)->correlation < correlation)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void find_host_times(struct profile_scan *scan, const json_t *event,
                            struct profile_span span)
{
    struct profile *profile = scan->profile;
    const char *name = json_text_at(event, "name"), *category = json_text_at(event, "cat");
    int64_t correlation = id_at(json_object_get(event, "args"), "correlation");
    int64_t thread = id_at(event, "tid");
    unsigned next = kernel_from(profile, correlation);
    if (next == profile->kernels->len || correlation < 0 ||
        (strcmp(category, "cuda_runtime") != 0 && strcmp(category, "cuda_driver") != 0 &&
         strcmp(category, "Runtime") != 0))
        return;
    struct profile_kernel *kernel = PROFILE_KERNEL(profile, next);
    if (kernel->correlation != correlation) {
        bool calls_nccl = g_hash_table_contains(scan->threads, KEY(thread));
        if (span.end - span.begin < SHORTEST_WAIT ||
            (!calls_nccl && g_hash_table_size(scan->threads) > 0))
            return;
        kernel->waited = MIN(kernel->waited + (span.end - span.begin), FOREVER / 2);
        kernel->waited_until = MAX(kernel->waited_until, span.end);
        return;
    }
    profile->pid = MAX(id_at(event, "pid"), 0);
    // All of a graph's kernels have its launch's id.
    for (; kernel < PROFILE_KERNEL(profile, profile->kernels->len) &&
           kernel->correlation == correlation && !kernel->launched;
         kernel++) {
        kernel->launched = MAX(span.begin, 1);
        kernel->returned = MAX(span.end, 1);
        kernel->thread = thread;
        kernel->in_graph = strstr(name, "GraphLaunch");
    }
}

void profile_scan_event(struct profile_scan *scan, const json_t *event)
{
    int64_t begin = nanos_at(event, "ts", LATEST_MICROSECOND);
    int64_t length = nanos_at(event, "dur", LATEST_MICROSECOND / 1000);
    if (begin >= 0 && length >= 0)
        (scan->correlations ? find_host_times : find_work)(
            scan, event, (struct profile_span){.begin = begin, .end = begin + length});
}
