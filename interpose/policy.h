// Puts the launch policy into effect in this process's environment. The caller serialises.
#pragma once

#include <stdbool.h>

// Before main: tells inherited defaults from choices, and applies or withdraws the policy.
void policy_start(bool enabled);
// Applies it again, given what this version of NCCL would read now.
void policy_apply(int nccl_version);
// Takes back all that rules have set, here or in a parent.
void policy_withdraw(void);
// NCCL is about to read its settings: prints the warnings, and journals the settings if asked.
void policy_conclude(int nccl_version, bool is_rccl, bool record);
