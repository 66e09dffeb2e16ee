#pragma once

// What dlsym should return for a driver or CUPTI name that really is at `real`.
void *hooks_substitute(const char *name, void *real);
