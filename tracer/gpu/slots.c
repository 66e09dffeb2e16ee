#include "tracer/gpu/slots.h"

#include <stdbool.h>

static bool claim_at(struct slots *slots, unsigned first, unsigned count, uint32_t owner)
{
    unsigned taken = 0;
    for (uint32_t none = 0; taken < count && first + taken < SLOT_COUNT; taken++)
        if (!atomic_compare_exchange_strong(&slots->owners[first + taken], &none, owner))
            break;
    for (unsigned i = 0; taken < count && i < taken; i++)
        slots->owners[first + i] = 0;
    return taken == count;
}

int slots_claim(struct slots *slots, unsigned count, uint32_t owner)
{
    // In rotation, since a destroyed graph's last replay may still be running.
    for (unsigned tried = 0; tried < SLOT_COUNT; tried += count) {
        unsigned first = atomic_fetch_add(&slots->next, count) % SLOT_COUNT;
        if (claim_at(slots, first, count, owner))
            return (int)first;
    }
    return -1;
}

void slots_release(struct slots *slots, uint32_t owner)
{
    unsigned used = slots->next < SLOT_COUNT ? slots->next : SLOT_COUNT;
    for (unsigned slot = 0; slot < used; slot++)
        if (atomic_load_explicit(&slots->owners[slot], memory_order_relaxed) == owner)
            slots->owners[slot] = 0;
}
