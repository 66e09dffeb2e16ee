/* Registration of buffers during a capture. */
#include "tests/standin/nccl/library.h"
