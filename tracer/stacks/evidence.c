#include "tracer/stacks/evidence.h"

#include <string.h>

#include "tracer/spool.h"

static struct ring ring;

void evidence_open(struct spool_header *spool)
{
    ring = spool_ring(spool, SPOOL_EVIDENCE_RING);
}

void evidence_append(unsigned type, const void *fields, unsigned words, const char *text)
{
    uint64_t body[RING_BLOCK_WORDS];
    size_t text_words = (strnlen(text, RECORD_MAX_TEXT) + 7) / 8;
    strncpy(mempcpy(body, fields, 8 * words), text, 8 * text_words);
    ring_append(&ring, type, body, words + text_words);
}

uint64_t evidence_size(void)
{
    return ring.state->head * sizeof(uint64_t);
}
