// A stopped process cannot say so, so the others on its host say it for it.
#pragma once

#include <stdint.h>

// Records each process in the spool folder that has stopped or resumed since the last look.
void peers_look(uint64_t own_process);
void peers_forget_after_fork(void);
