// The rows of the record table that describe the launch policy: numbers 40 to 44.
#pragma once

// clang-format off
#define FIELDS_SETTING_ORIGIN(F) F(forced, PLAIN)
#define FIELDS_SETTING_CHANGE(F) F(late, PLAIN)
#define FIELDS_POLICY_WARNING(F)

#define POLICY_RECORDS(R) \
    R(40, SETTING_ORIGIN, setting_origin, PROCESS, FIELDS_SETTING_ORIGIN, \
      "The rule or file behind a setting. Text: a line each for name, place and reason.") \
    R(41, SETTING_CHANGE, setting_change, PROCESS, FIELDS_SETTING_CHANGE, \
      "The job changed a setting, late if NCCL had started. Text: name=value, or name if unset.") \
    R(42, POLICY_WARNING, policy_warning, PROCESS, FIELDS_POLICY_WARNING, \
      "A warning about the policy or a setting. Text: the warning.")
// clang-format on
