// The rows of the table of causes for settings and versions.
#pragma once

#define CONFIG_CAUSES(C)
