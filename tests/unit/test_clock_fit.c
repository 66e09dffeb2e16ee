#include "tests/unit/unit.h"
#include "tracer/gpu/clock_fit.h"

static void the_offset_follows_a_drifting_gpu_clock(void **state)
{
    (void)state;
    for (int ppm = -30; ppm <= 30; ppm += 30) {
        g_autoptr(GRand) random = g_rand_new_with_seed(5);
        struct clock_fit fit = {0};
        for (int64_t end = 1000000000; end < 600 * INT64_C(1000000000); end += 2000000) {
            int64_t true_offset = INT64_C(7000000000000) + end / 1000000 * ppm;
            int64_t seen = end + g_rand_int_range(random, 1000, 5000000);
            int64_t gpu_end = end - true_offset;
            int64_t offset = clock_fit_observe(&fit, 0, gpu_end - 20000, gpu_end, seen);
            if (end > 5 * INT64_C(1000000000))
                assert_in_range(offset - true_offset, 0, 200000);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_offset_follows_a_drifting_gpu_clock)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
