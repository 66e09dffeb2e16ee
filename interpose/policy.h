// Launch policy: NCCL_GRAPH_REGISTER=0, unless the user chose a value.
#pragma once

// Sets or withdraws the default, given what this version of NCCL would read now.
void policy_apply(int nccl_version);
// Withdraws a default that a parent process set.
void policy_withdraw(void);
// Tells an inherited default from a choice. Called once, before the two above.
void policy_inherit(void);
// Journals every NCCL setting in effect, and where it comes from.
void policy_record_settings(int nccl_version);
