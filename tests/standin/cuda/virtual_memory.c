/* Reserving addresses, and mapping memory at them. */
#include "tests/standin/cuda/driver.h"
