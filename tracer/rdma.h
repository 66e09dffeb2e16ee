// Whether the host has RDMA, and this process uses it. No NCCL call gives the transport.
#pragma once

void rdma_record(void);
