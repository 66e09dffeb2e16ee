// Do the ranks of one operation agree on whether its buffers are registered?
#pragma once

#include "analyzers/model/job.h"

void agreement_check(const struct match *match);
