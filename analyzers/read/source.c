#include "analyzers/read/source.h"

#include "analyzers/read/problems.h"

void source_free(struct source *source)
{
    for (unsigned i = 0; i < source->segments->len; i++)
        g_free(g_array_index(source->segments, struct source_segment, i).path);
    g_array_unref(source->segments);
    spool_free(source->spool);
    g_clear_pointer(&source->dump, dump_free);
    g_clear_pointer(&source->profile, profile_free);
    g_free(source);
}

// Only the job that is reported is read in full, so only its notes are told.
static void open_profile(struct source_reader *reader, bool definitions_only)
{
    const struct source *source = reader->source;
    const struct profile_set *set = source->profile->set;
    reader->profile = profile_reader_open(source->profile, definitions_only);
    reader->coverage.complete_until = FOREVER;
    for (unsigned i = 0; !definitions_only && i < set->notes->len; i++)
        problems_add(source->problems, "%s", (char *)set->notes->pdata[i]);
}

struct source_reader *source_open(const struct source *source, bool definitions_only)
{
    struct source_reader *reader = g_new0(struct source_reader, 1);
    reader->source = source;
    reader->wanted_flags = definitions_only ? FRAME_DEFINES : 0;
    if (source->dump) {
        reader->dump = dump_reader_open(source->dump, definitions_only);
        reader->coverage.alive_until = source->dump->taken;
        reader->coverage.complete_until = FOREVER;
    }
    if (source->profile)
        open_profile(reader, definitions_only);
    return reader;
}

void source_close(struct source_reader *reader)
{
    segment_reader_clear(&reader->segment);
    g_clear_pointer(&reader->dump, dump_reader_close);
    g_clear_pointer(&reader->profile, profile_reader_close);
    g_free(reader->rings);
    g_free(reader);
}

static void note_gap(struct source_reader *reader, int64_t until)
{
    struct coverage *coverage = &reader->coverage;
    *(reader->next_sequence ? &coverage->frames_missing : &coverage->head_missing) = true;
    coverage->last_loss = MAX(coverage->last_loss, until);
}

// False for a frame that was read already, from a copy of its file, or is another process's.
static bool accept_frame(struct source_reader *reader)
{
    const struct frame_header *header = &reader->segment.header;
    if (header->process != reader->source->process || header->sequence < reader->next_sequence)
        return false;
    if (header->flags & FRAME_PREAMBLE)
        return true;
    if (header->sequence > reader->next_sequence)
        note_gap(reader, header->first_time);
    reader->next_sequence = header->sequence + 1;
    reader->coverage.complete_until = MAX(reader->coverage.complete_until, header->complete_until);
    reader->coverage.alive_until = MAX(reader->coverage.alive_until, header->complete_until);
    return true;
}

static bool next_frame(struct source_reader *reader)
{
    const struct source *source = reader->source;
    struct segment_reader *segment = &reader->segment;
    for (;;) {
        if (reader->follows && reader->next_sequence >= reader->horizon)
            return false;
        bool is_last = reader->next_segment == source->segments->len;
        segment->growing = reader->follows && is_last;
        if (segment->path && segment_next_frame(segment, reader->wanted_flags)) {
            if (!accept_frame(reader) || !segment->raw)
                continue;
            frame_decoder_start(&reader->decoder, segment->raw, segment->raw_size);
            return true;
        }
        segment_reader_clear(segment);
        if (is_last)
            return false;
        *segment = (struct segment_reader){
            .path =
                g_array_index(source->segments, struct source_segment, reader->next_segment++).path,
            .problems = source->problems};
    }
}

static const struct record *next_from_segments(struct source_reader *reader)
{
    while (reader->in_frame || (reader->in_frame = next_frame(reader))) {
        if (frame_decoder_next(&reader->decoder, &reader->record))
            return &reader->record;
        if (reader->decoder.malformed) {
            problems_add(reader->source->problems, "%s has a frame that cannot be decoded.",
                         reader->segment.path);
            note_gap(reader, reader->segment.header.complete_until);
        }
        reader->in_frame = false;
    }
    return NULL;
}

static bool open_rings(struct source_reader *reader)
{
    const struct spool *spool = reader->source->spool;
    if (!spool || reader->ended)
        return false;
    reader->rings = g_new0(struct ring_reader, SPOOL_RINGS);
    reader->clock = spool_clock(spool->header);
    if (!spool_open_rings(spool, reader->rings)) {
        problems_add(reader->source->problems, "%s is corrupt.", spool->path);
        return false;
    }
    for (unsigned i = 0; i < SPOOL_RINGS; i++)
        reader->rings[i].cursor = reader->cursors[i];
    return true;
}

// Overwritten records are the oldest, so they lie before the first one that is left.
static const struct record *loss_in_rings(struct source_reader *reader)
{
    uint64_t lost = 0;
    int64_t until = 0;
    for (struct ring_reader *ring = reader->rings; ring < reader->rings + SPOOL_RINGS; ring++) {
        if (ring->lost)
            until = MAX(until, clock_map_nanos(&reader->clock, ring->record.time));
        lost += ring->lost;
        ring->lost = 0;
    }
    if (!lost)
        return NULL;
    reader->record = RECORD(loss, until, LOSS_RING, reader->coverage.lost[LOSS_RING] + lost);
    return &reader->record;
}

static const struct record *end_of_spool(struct source_reader *reader)
{
    const struct spool *spool = reader->source->spool;
    struct coverage *coverage = &reader->coverage;
    coverage->complete_until = FOREVER;
    coverage->alive_until =
        MAX(coverage->alive_until, clock_map_nanos(&reader->clock, reader->clock.ticks));
    coverage->running = !spool->abandoned;
    if (coverage->running || reader->ended)
        return NULL;
    int64_t exit_ticks = spool->header->end_ticks;
    reader->record = exit_ticks ? RECORD(end, clock_map_nanos(&reader->clock, exit_ticks), END_EXIT,
                                         spool->header->end_status)
                                : RECORD(end, coverage->alive_until, END_VANISHED, 0);
    return &reader->record;
}

static const struct record *next_from_rings(struct source_reader *reader)
{
    if (ring_readers_peek(reader->rings, SPOOL_RINGS) && loss_in_rings(reader))
        return &reader->record;
    struct record *record = ring_readers_next(reader->rings, SPOOL_RINGS);
    if (!record)
        return end_of_spool(reader);
    clock_map_apply(&reader->clock, record);
    return record;
}

static void account(struct source_reader *reader, const struct record *record)
{
    struct coverage *coverage = &reader->coverage;
    coverage->alive_until = MAX(coverage->alive_until, record->time);
    if (record->type == RECORD_CURSOR && (uint64_t)record->cursor.ring < SPOOL_RINGS) {
        reader->cursors[record->cursor.ring] =
            (struct ring_cursor){record->cursor.position, record->cursor.serial};
    } else if (record->type == RECORD_LOSS && (uint64_t)record->loss.cause < LOSS_CAUSE_COUNT &&
               record->loss.total > coverage->lost[record->loss.cause]) {
        coverage->lost[record->loss.cause] = MIN(record->loss.total, FOREVER / 4);
        if (record->loss.cause == LOSS_RING)
            coverage->last_loss = MAX(coverage->last_loss, record->time);
    } else if (record->type == RECORD_END) {
        reader->ended = true;
        coverage->complete_until = FOREVER;
    }
}

const struct record *source_next(struct source_reader *reader)
{
    reader->caught_up = false;
    if (reader->exhausted)
        return NULL;
    const struct record *record = reader->dump      ? dump_reader_next(reader->dump)
                                  : reader->profile ? profile_reader_next(reader->profile)
                                  : reader->rings   ? NULL
                                                    : next_from_segments(reader);
    reader->caught_up = !record && reader->follows;
    if (reader->caught_up)
        return NULL;
    if (!record && (reader->rings || open_rings(reader)))
        record = next_from_rings(reader);
    if (record)
        account(reader, record);
    reader->exhausted = !record;
    return record;
}
