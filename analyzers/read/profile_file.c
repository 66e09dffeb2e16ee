// A profile's file is read twice, since a launch can come before or after its kernel, and keeping
// all of them would make memory grow with the job's other work.
#include <inttypes.h>
#include <string.h>

#include "analyzers/model/job.h"
#include "analyzers/read/document.h"
#include "analyzers/read/json_stream.h"
#include "analyzers/read/problems.h"
#include "analyzers/read/profile.h"

struct pass {
    struct json_stream stream;
    struct profile *profile;
    struct profile_scan *scan;
    bool is_profile;
    bool is_second;
};

static void free_group(struct profile_group *group)
{
    g_clear_pointer(&group->members, g_array_unref);
    g_free(group->name);
    g_free(group);
}

static void clear_set(void *set)
{
    g_ptr_array_unref(((struct profile_set *)set)->notes);
}

void profile_free(struct profile *profile)
{
    if (profile->set)
        g_rc_box_release_full(profile->set, clear_set);
    g_hash_table_unref(profile->groups_by_name);
    g_ptr_array_unref(profile->groups);
    g_ptr_array_unref(profile->names);
    g_array_unref(profile->kernels);
    g_array_unref(profile->calls);
    g_array_unref(profile->steps);
    g_free(profile->nccl_version);
    g_free(profile->host);
    g_free(profile->path);
    g_free(profile);
}

static struct profile *profile_new(const char *path)
{
    struct profile *profile = g_new(struct profile, 1);
    *profile =
        (struct profile){.path = g_strdup(path),
                         .rank = NOT_RECORDED,
                         .groups = g_ptr_array_new_with_free_func((GDestroyNotify)free_group),
                         .groups_by_name = g_hash_table_new(g_str_hash, g_str_equal),
                         .names = g_ptr_array_new_with_free_func(g_free),
                         .kernels = g_array_new(false, false, sizeof(struct profile_kernel)),
                         .calls = g_array_new(false, false, sizeof(struct profile_call)),
                         .steps = g_array_new(false, false, sizeof(struct profile_span))};
    return profile;
}

static json_t *parse(struct json_stream *stream, size_t flags)
{
    json_error_t error;
    json_t *value = json_loadb(stream->text, stream->size, flags | JSON_DECODE_ANY, &error);
    if (!value)
        json_stream_refuse(stream, "is not valid JSON at byte %" PRId64 ": %s",
                           stream->passed + (int64_t)stream->first + error.position, error.text);
    return value;
}

static void read_events(struct pass *pass)
{
    struct json_stream *stream = &pass->stream;
    const struct profile *profile = pass->profile;
    json_stream_expect(stream, '[');
    for (size_t i = 0; json_stream_more(stream, i, ']') && json_stream_value(stream); i++) {
        if (!profile_scan_wants(pass->scan, stream->text, stream->size))
            continue;
        // "Comms Id" is an unsigned hash, which is too large for Jansson's integers.
        json_auto_t *event = parse(stream, JSON_DECODE_INT_AS_REAL);
        profile_scan_event(pass->scan, event);
        if (MAX(profile->kernels->len, MAX(profile->calls->len, profile->steps->len)) >
            PROFILE_MAX_EVENTS)
            json_stream_refuse(stream, "is refused: it is over the limit of 1,048,576 NCCL "
                                       "kernels, calls or steps");
    }
}

// A tool that rewrites the file may make it a real number.
static int64_t base_time(const json_t *value)
{
    int64_t base = json_whole(value, FOREVER - FOREVER / 8);
    return base < 0 ? 0 : json_integer_value(value) ?: base;
}

static void read_header(struct pass *pass, const char *key)
{
    static const char *const wanted[] = {"distributedInfo", "baseTimeNanoseconds", "host_name",
                                         NULL};
    if (!json_stream_value(&pass->stream) || pass->is_second || !g_strv_contains(wanted, key))
        return;
    struct profile *profile = pass->profile;
    json_auto_t *value = parse(&pass->stream, 0);
    if (strcmp(key, "distributedInfo") == 0)
        profile_read_job(profile, value);
    else if (strcmp(key, "baseTimeNanoseconds") == 0)
        profile->base = base_time(value);
    else if (json_string_length(value) > 0 && !profile->host)
        profile->host = g_strndup(json_string_value(value), PROFILE_LONGEST_NAME);
}

static void read_file(struct pass *pass)
{
    struct json_stream *stream = &pass->stream;
    *stream = json_stream_open(pass->profile->path);
    // Kineto begins with these, so they also tell a file that is refused before its events.
    pass->is_profile |= strstr(stream->window->str, "\"schemaVersion\"") &&
                        strstr(stream->window->str, "\"deviceProperties\"");
    for (size_t i = 0; json_stream_more(stream, i, '}') && json_stream_value(stream); i++) {
        json_auto_t *name = parse(stream, 0);
        const char *key = json_string_value(name) ?: "";
        json_stream_expect(stream, ':');
        bool has_events = strcmp(key, "traceEvents") == 0;
        pass->is_profile |= has_events;
        if (has_events)
            read_events(pass);
        else
            read_header(pass, key);
    }
    json_stream_finish(stream);
    if (pass->profile->groups->len >= PROFILE_MAX_GROUPS)
        json_stream_refuse(stream, "is refused: it is over the limit of 4,096 process groups");
}

static const char *objection_to(const struct profile *profile)
{
    if (profile->kernels->len == 0)
        return "is a profile with no NCCL kernel. Profile a job that uses NCCL, with "
               "ProfilerActivity.CUDA";
    if (profile->rank < 0)
        return "is a profile that does not say which rank it is from: its distributedInfo is "
               "missing or wrong. Call init_process_group before starting the profiler";
    return NULL;
}

bool profile_read(const char *path, GPtrArray *profiles, GPtrArray *problems)
{
    if (document_kind(path) != DOCUMENT_JSON)
        return false;
    struct profile *profile = profile_new(path);
    struct pass pass = {.profile = profile, .scan = profile_scan_new(profile)};
    read_file(&pass);
    const char *objection = pass.stream.refusal ?: objection_to(profile);
    if (!objection) {
        json_stream_clear(&pass.stream);
        pass.is_second = true;
        profile_scan_again(pass.scan);
        read_file(&pass);
        objection = pass.stream.refusal;
    }
    if (!objection) {
        profile_attribute(profile);
        g_ptr_array_add(profiles, profile);
    } else {
        if (pass.is_profile)
            problems_add(problems, "%s %s.", path, objection);
        profile_free(profile);
    }
    profile_scan_free(pass.scan);
    json_stream_clear(&pass.stream);
    return pass.is_profile;
}
