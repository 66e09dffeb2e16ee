#include "tests/unit/unit.h"
#include "tracer/format/frame.h"

static struct record random_record(GRand *random)
{
    static const char text[RECORD_MAX_TEXT] = "some text\xff";
    struct record record = {.text = text};
    do
        record.type = g_rand_int_range(random, 0, 64);
    while (!record_layout(record.type));
    const struct record_layout *layout = record_layout(record.type);
    for (unsigned i = 0; i < layout->field_count; i++) {
        bool is_time = layout->field_kinds[i] >= FIELD_TICKS;
        record.field[i] =
            (int64_t)(random_bits(random) >> g_rand_int_range(random, 2 * is_time, 64));
    }
    record.text_size =
        g_rand_int_range(random, 0, 20) ? 0 : g_rand_int_range(random, 0, sizeof text);
    return record;
}

// Fills a frame with the seed's records, and returns it decompressed.
static GByteArray *full_frame(uint32_t seed, unsigned limit, struct frame_header *header)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct frame_encoder *encoder = frame_encoder_new();
    while (!frame_encoder_is_full(encoder) && encoder->header.record_count < limit) {
        struct record record = random_record(random);
        frame_encoder_add(encoder, &record);
    }
    g_autofree uint8_t *frame = g_malloc(FRAME_MAX_SIZE);
    size_t size = frame_encoder_finish(encoder, frame);
    frame_encoder_free(encoder);
    assert_true(frame_header_read(header, frame));
    // zstd skips the header by itself.
    GByteArray *raw = g_byte_array_set_size(g_byte_array_new(), FRAME_MAX_RAW);
    size = ZSTD_decompress(raw->data, raw->len, frame, size);
    assert_false(ZSTD_isError(size));
    return g_byte_array_set_size(raw, size);
}

static void any_records_come_back_unchanged(void **state)
{
    (void)state;
    for (uint32_t seed = 0; seed < 20; seed++) {
        struct frame_header header;
        g_autoptr(GByteArray) raw = full_frame(seed, UINT_MAX, &header);
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct frame_decoder decoder;
        frame_decoder_start(&decoder, raw->data, raw->len);
        unsigned count = 0;
        for (struct record record; frame_decoder_next(&decoder, &record); count++) {
            struct record expected = random_record(random);
            assert_int_equal(record.type, expected.type);
            assert_memory_equal(record.field, expected.field,
                                8 * record_layout(record.type)->field_count);
            assert_int_equal(record.text_size, expected.text_size);
            assert_memory_equal(record.text, expected.text, record.text_size);
        }
        assert_false(decoder.malformed);
        assert_int_equal(count, header.record_count);
    }
}

static void any_changed_header_bit_is_noticed(void **state)
{
    (void)state;
    uint8_t bytes[FRAME_HEADER_SIZE];
    struct frame_header header = {.version = 1, .process = 7, .sequence = 9};
    for (unsigned bit = 0; bit < 8 * sizeof bytes; bit++) {
        frame_header_write(&header, bytes);
        bytes[bit / 8] ^= 1 << bit % 8;
        assert_false(frame_header_read(&(struct frame_header){0}, bytes));
    }
}

static void newer_types_and_fields_are_skipped_and_missing_ones_are_zero(void **state)
{
    (void)state;
    // clang-format off
    const uint8_t raw[] = {
        24, 0, 0, 0,
        200, 2, FIELD_TICKS, FIELD_PLAIN, 10, 4, 'h', 'i',
        RECORD_THREAD, 4, FIELD_TICKS, FIELD_PLAIN, FIELD_PLAIN, FIELD_DELTA, 2, 4, 6, 0,
        RECORD_END, 2, FIELD_TICKS, FIELD_PLAIN, 4, 0,
        20, 2, 2,
    };
    // clang-format on
    struct frame_decoder decoder;
    struct record record;
    frame_decoder_start(&decoder, raw, sizeof raw);
    assert_true(frame_decoder_next(&decoder, &record));
    assert_memory_equal(&record.thread, &((struct record_thread){11, 1, 2}), sizeof record.thread);
    assert_true(frame_decoder_next(&decoder, &record));
    assert_memory_equal(&record.end, &((struct record_end){12, END_VANISHED, 0}),
                        sizeof record.end);
    assert_false(frame_decoder_next(&decoder, &record) || decoder.malformed);
}

static void fuzzed_payloads_yield_only_records_within_bounds(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct frame_header header;
    g_autoptr(GByteArray) raw = full_frame(1, 40, &header);
    for (int round = 0; round < 50000; round++) {
        size_t size = g_rand_boolean(random) ? raw->len : g_rand_int(random) % raw->len + 1;
        g_autofree uint8_t *copy = memcpy(g_malloc(size), raw->data, size);
        for (int changes = g_rand_int_range(random, 1, 5); changes > 0; changes--)
            copy[g_rand_int(random) % size] = g_rand_int(random);
        struct frame_decoder decoder;
        frame_decoder_start(&decoder, copy, size);
        for (struct record record; frame_decoder_next(&decoder, &record);) {
            assert_true(record_layout(record.type) && record.time >= 0);
            assert_true((const uint8_t *)record.text + record.text_size <= copy + size);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_records_come_back_unchanged),
        cmocka_unit_test(any_changed_header_bit_is_noticed),
        cmocka_unit_test(newer_types_and_fields_are_skipped_and_missing_ones_are_zero),
        cmocka_unit_test(fuzzed_payloads_yield_only_records_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
