#pragma once

// Removes the oldest spools of dead processes, so that crash loops cannot fill the host's memory.
void spool_prune_leftovers(int folder);
