// Journals NCCL's settings, and what the job does to them. The caller serialises.
#pragma once

#include "tracer/policy/plan.h"

// Remembers what the user had set before main.
void setting_records_note_launch(const struct plan *plan);
// Each setting that has a value, with its source and reason, and the warnings.
void setting_records_write(struct plan *plan);
// What has changed since the last call of this or of setting_records_write.
void setting_records_write_changes(void);
