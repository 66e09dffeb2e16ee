// The rows of the record table that describe the launch policy: numbers 40 to 44.
#pragma once

#define POLICY_RECORDS(R)
