#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/unit.h"
#include "tracer/format/ring.h"

enum {
    WORDS = 8 * RING_BLOCK_WORDS,
    LARGEST = sizeof(struct record_call) / 8,
};

struct shared {
    struct ring_state state;
    _Atomic int64_t committed;
    atomic_bool stop;
    _Atomic uint64_t words[WORDS];
};

static struct ring ring_of(struct shared *shared)
{
    return (struct ring){&shared->state, shared->words, WORDS};
}

// Records differ in size, and every word follows from the record's number.
static unsigned type_of(int64_t number)
{
    return number % 3 ? RECORD_RETURN : RECORD_CALL;
}

static void *write_until_stopped(void *argument)
{
    struct shared *shared = argument;
    struct ring ring = ring_of(shared);
    for (int64_t number = 0; !shared->stop; number++) {
        int64_t body[LARGEST];
        for (unsigned i = 0; i < LARGEST; i++)
            body[i] = number * (i + 1);
        ring_append(&ring, type_of(number), body, record_layout(type_of(number))->field_count);
        shared->committed = number + 1;
    }
    return NULL;
}

// Returns how many records it read. Each must be whole, and each gap counted.
static int64_t read_pass(struct ring_reader *reader, int64_t read_before)
{
    int64_t count = 0;
    ring_reader_begin(reader);
    for (const struct record *record; (record = ring_readers_next(reader, 1)); count++) {
        int64_t number = read_before + count + (int64_t)reader->lost;
        assert_int_equal(record->type, type_of(number));
        for (unsigned i = 0; i < record_layout(record->type)->field_count; i++)
            assert_int_equal(record->field[i], number * (i + 1));
    }
    return count;
}

static struct shared *map_shared(void)
{
    return mmap(NULL, sizeof(struct shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
                0);
}

static void a_writer_killed_at_any_moment_loses_no_committed_record(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int round = 0; round < 1000; round++) {
        struct shared *shared = map_shared();
        pid_t writer = fork();
        if (writer == 0)
            write_until_stopped(shared);
        for (int64_t target = g_rand_int_range(random, 1, 2000); shared->committed < target;)
            usleep(g_rand_int_range(random, 0, 100));
        kill(writer, SIGKILL);
        assert_int_equal(waitpid(writer, NULL, 0), writer);

        struct ring_reader reader = {.ring = ring_of(shared)};
        int64_t count = read_pass(&reader, 0);
        // The kill may fall between a commit and its being counted.
        assert_in_range(count + reader.lost, shared->committed, shared->committed + 1);
        assert_true(!reader.lost || count >= (WORDS - 2 * RING_BLOCK_WORDS) / (LARGEST + 1));
        munmap(shared, sizeof *shared);
    }
}

static void an_overtaken_reader_sees_whole_records_and_counts_the_rest(void **state)
{
    (void)state;
    struct shared *shared = map_shared();
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, write_until_stopped, shared), 0);
    struct ring_reader reader = {.ring = ring_of(shared)};
    int64_t count = 0;
    while (shared->committed < 2000000)
        count += read_pass(&reader, count);
    shared->stop = true;
    pthread_join(writer, NULL);
    count += read_pass(&reader, count);
    assert_int_equal(count + reader.lost, shared->committed);
    munmap(shared, sizeof *shared);
}

static void fuzzed_rings_yield_only_known_records(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    struct shared *shared = map_shared();
    for (int round = 0; round < 500; round++) {
        for (unsigned i = 0; i < WORDS; i++)
            shared->words[i] = random_bits(random) & (g_rand_boolean(random) ? 0xff001f1f : ~0ULL);
        shared->state.head = random_bits(random) >> g_rand_int_range(random, 2, 64);
        struct ring_reader reader = {.ring = ring_of(shared)};
        ring_reader_begin(&reader);
        for (const struct record *record; (record = ring_readers_next(&reader, 1));)
            assert_true(record_layout(record->type) && record->text_size <= RECORD_MAX_TEXT);
    }
    munmap(shared, sizeof *shared);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_writer_killed_at_any_moment_loses_no_committed_record),
        cmocka_unit_test(an_overtaken_reader_sees_whole_records_and_counts_the_rest),
        cmocka_unit_test(fuzzed_rings_yield_only_known_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
