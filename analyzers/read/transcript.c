#include "analyzers/read/transcript.h"

#include <string.h>

#include "analyzers/model/nccl_terms.h"

void transcript_init(struct transcript *transcript)
{
    *transcript = (struct transcript){.records = g_array_new(false, false, sizeof(struct record)),
                                      .texts = g_string_chunk_new(1),
                                      .last_id = INT64_C(1) << CALL_ID_THREAD_SHIFT};
}

void transcript_clear(struct transcript *transcript)
{
    g_array_unref(transcript->records);
    g_string_chunk_free(transcript->texts);
}

void transcript_add(struct transcript *transcript, struct record record, const char *text)
{
    record.text_size = text ? strnlen(text, RECORD_MAX_TEXT) : 0;
    record.text =
        text ? g_string_chunk_insert_len(transcript->texts, text, record.text_size) : NULL;
    g_array_append_val(transcript->records, record);
}

void transcript_printf(struct transcript *transcript, struct record record, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    transcript_add(transcript, record, text);
}

void transcript_introduce(struct transcript *transcript, struct record_process process,
                          const char *host, int rank, enum gpu_clock clock)
{
    int64_t time = process.time;
    // Nothing was waiting in memory to be written.
    process.spooled = true;
    transcript_add(transcript, (struct record){.type = RECORD_PROCESS, .process = process}, host);
    transcript_printf(transcript, RECORD(fact, .time = time, .kind = FACT_LAUNCHER), "RANK=%d",
                      rank);
    transcript_add(transcript, RECORD(gpu_clock, .time = time, .clock = clock), NULL);
    for (int operation = OPERATION_ALL_REDUCE; operation <= OPERATION_GROUP_END; operation++)
        transcript_add(transcript, RECORD(function, time, operation, operation),
                       operation_name(operation));
}

static void enter(struct transcript *transcript, struct record_call call, int64_t batch)
{
    call.id = ++transcript->last_id;
    call.batch = batch;
    transcript_add(transcript, (struct record){.type = RECORD_CALL, .call = call}, NULL);
}

static void leave(struct transcript *transcript, int64_t time)
{
    transcript_add(transcript, RECORD(result, .time = time, .id = transcript->last_id), NULL);
}

int64_t transcript_add_batch(struct transcript *transcript, const struct record_call *calls,
                             unsigned count, struct record_launch launch, int64_t returned)
{
    if (count == 0) {
        launch.id = ++transcript->last_id;
        transcript_add(transcript, (struct record){.type = RECORD_LAUNCH, .launch = launch}, NULL);
        return launch.id;
    }
    int64_t batch = launch.id = launch.batch = transcript->last_id + 1;
    struct record_call outermost = calls[0];
    if (count > 1) {
        outermost = (struct record_call){.time = calls[0].time, .function = OPERATION_GROUP_START};
        enter(transcript, outermost, batch);
        leave(transcript, outermost.time);
        for (unsigned i = 0; i < count; i++) {
            enter(transcript, calls[i], batch);
            leave(transcript, outermost.time = calls[i].time);
        }
        outermost.function = OPERATION_GROUP_END;
    }
    enter(transcript, outermost, batch);
    transcript_add(transcript, (struct record){.type = RECORD_LAUNCH, .launch = launch}, NULL);
    leave(transcript, returned);
    return batch;
}

const struct record *transcript_next(struct transcript *transcript)
{
    if (transcript->handed_out < transcript->records->len)
        return &g_array_index(transcript->records, struct record, transcript->handed_out++);
    g_array_set_size(transcript->records, transcript->handed_out = 0);
    g_string_chunk_clear(transcript->texts);
    return NULL;
}
