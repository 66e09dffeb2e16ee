// The rows of the table of causes for what puts a job's data at risk.
#pragma once

#define HAZARD_CAUSES(C)
