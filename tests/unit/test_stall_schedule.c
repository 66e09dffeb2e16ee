#include "tests/unit/unit.h"
#include "tracer/stacks/stall_schedule.h"

#define LOOK (125 * MILLISECOND)
#define DAY (86400 * SECOND)

// The snapshots in a day, when there is progress once in each period.
static int count_snapshots(struct stall_schedule *schedule, int64_t period)
{
    int count = 0;
    for (int64_t now = DAY; now < 2 * DAY; now += LOOK)
        count += stall_snapshot_is_due(schedule, now / period, now);
    return count;
}

static int64_t wait_for_snapshot(struct stall_schedule *schedule)
{
    int64_t waited = 0;
    while (!stall_snapshot_is_due(schedule, -1, 2 * DAY + waited))
        waited += LOOK;
    return waited;
}

static void busy_job_has_none_until_it_stalls(void **state)
{
    (void)state;
    struct stall_schedule schedule = {0};
    assert_int_equal(count_snapshots(&schedule, 900 * MILLISECOND), 0);
    assert_int_equal(wait_for_snapshot(&schedule), SECOND);
}

static void long_stall_backs_off(void **state)
{
    (void)state;
    assert_int_equal(count_snapshots(&(struct stall_schedule){0}, DAY), 9);
}

static void idle_server_is_rationed_and_its_hang_still_seen(void **state)
{
    (void)state;
    struct stall_schedule schedule = {0};
    assert_in_range(count_snapshots(&schedule, 2 * SECOND), 24 * 60, 24 * 60 + STALL_BURST);
    assert_in_range(wait_for_snapshot(&schedule), SECOND, 60 * SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(busy_job_has_none_until_it_stalls),
        cmocka_unit_test(long_stall_backs_off),
        cmocka_unit_test(idle_server_is_rationed_and_its_hang_still_seen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
