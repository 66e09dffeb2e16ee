// Cuts the logs into steps with no clock. A team's first rank says where its own steps end, and
// every operation that it depended on by then belongs to that step, on whatever rank.
#include "analyzers/model/pace/log.h"
#include "analyzers/model/pace/sets.h"

#define SHORTEST_WINDOW 0.05F // seconds

enum {
    FEWEST_MEETINGS = 3, // on a route that holds ranks in step
    STEPS_LEFT = 4,
    WINDOWS_IN_A_LOG = 64,
    SHORTEST_WINDOW_ENTRIES = 8,
};

static int by_rank(const void *left, const void *right)
{
    const struct lane *const *a = left, *const *b = right;
    return COMPARE((*a)->rank->number, (*b)->rank->number);
}

static void join_partners(const struct pace *pace, const struct lane *lane, unsigned *sets)
{
    for (unsigned i = 0; i < lane->entries->len; i++) {
        const struct log_entry *entry = ENTRY(lane, i);
        const struct gathering *gathering = entry->gathering;
        if (!gathering || gathering->attendees[0].lane != lane || !entry_is_bulk(pace, entry) ||
            entry->node.operation == OPERATION_BROADCAST ||
            ++gathering->route->recent != FEWEST_MEETINGS)
            continue;
        for (unsigned attendee = 1; attendee < gathering->size; attendee++)
            sets_join(sets, lane->index, gathering->attendees[attendee].lane->index);
    }
}

// Arrays of lanes.
static GPtrArray *find_teams(const struct pace *pace)
{
    g_autoptr(GPtrArray) lanes = table_values(pace->lanes);
    g_autoptr(GPtrArray) routes = table_values(pace->routes);
    g_ptr_array_sort(lanes, by_rank);
    EACH (struct route, route, routes)
        route->recent = 0;
    unsigned index = 0;
    EACH (struct lane, lane, lanes) {
        lane->index = index++;
        lane->team = NULL;
        lane->taken = lane->wanted = lane->seen = 0;
    }
    g_autofree unsigned *sets = sets_new(lanes->len);
    EACH (struct lane, lane, lanes)
        join_partners(pace, lane, sets);
    GPtrArray *teams = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autofree GPtrArray **homes = g_new0(GPtrArray *, lanes->len);
    EACH (struct lane, lane, lanes) {
        GPtrArray **home = &homes[sets_find(sets, lane->index)];
        if (!*home)
            g_ptr_array_add(teams, *home = g_ptr_array_new());
        lane->place = (*home)->len;
        g_ptr_array_add(*home, lane);
    }
    return teams;
}

static void want(struct lane *lane, unsigned count, GPtrArray *waiting)
{
    while (count < lane->entries->len && ENTRY(lane, count)->node.joined)
        count++;
    if (count <= lane->wanted)
        return;
    if (lane->seen == lane->wanted)
        g_ptr_array_add(waiting, lane);
    lane->wanted = count;
}

static void want_partners(const struct gathering *gathering, const struct team *team,
                          GPtrArray *waiting)
{
    for (const struct attendee *attendee = gathering->attendees;
         attendee < gathering->attendees + gathering->size; attendee++) {
        uint32_t index = attendee->serial - attendee->lane->first_serial;
        if (attendee->lane->team == team && index < attendee->lane->entries->len)
            want(attendee->lane, index + 1, waiting);
    }
}

// False if some of the past has yet to be matched.
static bool want_past(struct pace *pace, struct lane *lead, unsigned cut)
{
    int64_t stamp = ++pace->stamp;
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    want(lead, cut, waiting);
    while (waiting->len > 0) {
        struct lane *lane = g_ptr_array_steal_index_fast(waiting, waiting->len - 1);
        for (; lane->seen < lane->wanted; lane->seen++) {
            struct gathering *gathering = ENTRY(lane, lane->seen)->gathering;
            if (!gathering)
                return false;
            if (gathering->stamp != stamp)
                want_partners(gathering, lead->team, waiting);
            gathering->stamp = stamp;
        }
    }
    return true;
}

static void cut_into_windows(const struct lane *lead, GArray *cuts)
{
    unsigned count = lead->entries->len;
    float length = elapsed(ENTRY(lead, 0)->end, ENTRY(lead, count - 1)->end) / WINDOWS_IN_A_LOG;
    for (unsigned first = 0, cut = 1; cut <= count; cut++) {
        bool is_long = elapsed(ENTRY(lead, first)->end, ENTRY(lead, cut - 1)->end) >=
                       MAX(length, SHORTEST_WINDOW);
        if (cut - first >= SHORTEST_WINDOW_ENTRIES && (is_long || cut - first > count / 8)) {
            g_array_append_val(cuts, cut);
            first = cut - 1;
        }
    }
}

static unsigned longest_log(GPtrArray *lanes)
{
    unsigned longest = 0;
    EACH (struct lane, lane, lanes)
        longest = MAX(longest, lane->entries->len);
    return longest;
}

static void cut_team(struct pace *pace, GPtrArray *lanes, bool at_end)
{
    struct lane *lead = lanes->pdata[0];
    struct team *team = team_for(pace, lanes);
    EACH (struct lane, lane, lanes) {
        lane->team = team;
        team->on_host |= lane->on_host;
    }
    g_autoptr(GArray) cuts = period_find_cuts(pace, lead);
    bool in_windows = cuts->len == 0;
    if (in_windows)
        cut_into_windows(lead, cuts);
    // A few steps stay in the log, so that its period can be found however soon the job ends.
    unsigned left = at_end ? 0 : MIN(STEPS_LEFT, cuts->len / 2);
    for (unsigned i = 0; i < cuts->len - left; i++) {
        if (!want_past(pace, lead, *AT(cuts, unsigned, i)))
            return;
        if (lead->wanted == lead->taken)
            continue;
        struct step *step = step_build(pace, lanes);
        int64_t end = ENTRY(lead, lead->wanted - 1)->end;
        step->is_window = in_windows;
        step->began = team->last_end ?: ENTRY(lead, lead->taken)->start;
        step->seconds = team->last_end ? MAX(elapsed(team->last_end, end), 0) : 0;
        team->last_end = end;
        team_add_step(team, step, pace->capacity * lanes->len);
        EACH (struct lane, lane, lanes)
            lane->taken = lane->wanted;
    }
}

void cutting_run(struct pace *pace, bool at_end)
{
    g_autoptr(GPtrArray) teams = find_teams(pace);
    EACH (GPtrArray, lanes, teams) {
        if (!at_end && longest_log(lanes) < pace->capacity / 2)
            continue;
        if (lanes->len > 1)
            cut_team(pace, lanes, at_end);
        EACH (struct lane, lane, lanes) {
            bool is_clogged = lane->entries->len - lane->taken > pace->capacity * 3 / 4;
            lane_drop(lane, is_clogged ? lane->entries->len - pace->capacity / 2 : lane->taken);
            lane->team = NULL;
            if (is_clogged)
                ENTRY(lane, 0)->is_spoiled = true;
        }
    }
}
