// The shape of an operation's buffers, and which operations have their payload checked.
#pragma once

#include "tracer/format/vocabulary.h"

// 0 for a type that this build does not know.
static inline unsigned datatype_size(int64_t datatype)
{
    static const uint8_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    return (uint64_t)datatype < sizeof sizes ? sizes[datatype] : 0;
}

// How many times the operation's count each of a rank's buffers holds. 0 if it is not used.
struct slices {
    int64_t input, output;
};

static inline struct slices operation_slices(enum operation operation, int64_t ranks, bool is_root)
{
    switch (operation) {
    case OPERATION_ALL_REDUCE:
        return (struct slices){1, 1};
    case OPERATION_ALL_GATHER:
        return (struct slices){1, ranks};
    case OPERATION_REDUCE_SCATTER:
        return (struct slices){ranks, 1};
    case OPERATION_ALL_TO_ALL:
        return (struct slices){ranks, ranks};
    case OPERATION_BROADCAST:
        return (struct slices){is_root, 1};
    case OPERATION_REDUCE:
        return (struct slices){1, is_root};
    case OPERATION_GATHER:
        return (struct slices){1, is_root * ranks};
    case OPERATION_SCATTER:
        return (struct slices){is_root * ranks, 1};
    default:
        return (struct slices){operation == OPERATION_SEND, operation == OPERATION_RECEIVE};
    }
}

// Their slices go to different ranks, so each gets a checksum. The others' are summed into one.
static inline bool operation_deals_slices(enum operation operation)
{
    return operation == OPERATION_ALL_TO_ALL || operation == OPERATION_SCATTER;
}

// The first always, and then by a hash, so that the period cannot fall in step with the job's.
// `number` is the operation's, or in a graph the replay's.
static inline bool payload_is_sampled(int64_t number, uint32_t period)
{
    return (((uint32_t)number - 1) * 0x9e3779b1U >> 8) % period == 0;
}
