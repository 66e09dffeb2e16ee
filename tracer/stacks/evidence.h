// The ring of the thread that watches for stalls. It shares no lock with a thread that may crash.
#pragma once

#include "tracer/journal.h"

void evidence_open(struct spool_header *spool);
void evidence_append(unsigned type, const void *fields, unsigned words, const char *text);
// Bytes ever written.
uint64_t evidence_size(void);

#define EVIDENCE(name, text, ...)                                                                  \
    evidence_append(record_##name##_type, JOURNAL_FIELDS(name, __VA_ARGS__), JOURNAL_WORDS(name),  \
                    text)
