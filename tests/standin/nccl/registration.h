/* Registration of a captured send's or receive's buffer, with NCCL's faults. */
#ifndef STANDIN_NCCL_REGISTRATION_H
#define STANDIN_NCCL_REGISTRATION_H

#include "tests/standin/nccl/library.h"

void registration_apply(ncclComm_t comm, CUstream stream, struct operation *operation);

#endif
