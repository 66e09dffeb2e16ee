// Finds the file that holds a module's symbols, on this machine. A trace may name any path.
#pragma once

// Opens the most telling regular file that has this build id, or returns -1.
int symbol_files_open(const char *build_id, const char *recorded_path);
