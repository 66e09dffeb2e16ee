#include "tracer/stacks/peers.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracer/spool.h"
#include "tracer/stacks/evidence.h"
#include "tracer/stacks/tasks.h"

enum {
    MAX_PEERS = 128
};

struct peer {
    uint64_t process;
    uint64_t beats;
    uint64_t last_look;
    bool stopped;
    bool dead;
};

static struct {
    uint64_t own;
    uint64_t look;
    struct peer all[MAX_PEERS];
} peers;

// Its entry, or a new one in the place of a spool that has gone. NULL if there are too many.
static struct peer *peer_for(uint64_t process)
{
    struct peer *spare = NULL;
    for (struct peer *peer = peers.all; peer < peers.all + MAX_PEERS; peer++) {
        if (peer->process == process)
            return peer;
        if (!spare && (!peer->process || peer->last_look + 1 < peers.look))
            spare = peer;
    }
    if (spare)
        *spare = (struct peer){.process = process};
    return spare;
}

static bool read_at(long file, size_t offset, void *out, size_t size)
{
    return syscall(SYS_pread64, file, out, size, offset) == (long)size;
}

static bool is_in_stopped_state(long file)
{
    // The stem is host-pid-key, and its host has no hyphen.
    char stem[sizeof((struct spool_header *)0)->stem + 1] = "";
    read_at(file, offsetof(struct spool_header, stem), stem, sizeof stem - 1);
    const char *pid = strchr(stem, '-');
    char state = task_state_of_process(pid ? (pid_t)strtol(pid + 1, NULL, 10) : 0);
    return state == 'T' || state == 't';
}

// The pid may be another namespace's, so the state counts only if the heartbeat has stopped too.
static void examine(struct peer *peer, long file)
{
    uint64_t beats = 0;
    if (!read_at(file, offsetof(struct spool_header, beats), &beats, sizeof beats) || !beats)
        return;
    bool is_silent = beats == peer->beats;
    peer->beats = beats;
    peer->dead = is_silent && spool_is_abandoned((int)file);
    bool stopped = is_silent && (peer->stopped || (!peer->dead && is_in_stopped_state(file)));
    if (stopped != peer->stopped)
        EVIDENCE(stopped, "", .other = (int64_t)peer->process, .stopped = stopped);
    peer->stopped = stopped;
}

static void visit(int folder, const char *name)
{
    char *suffix;
    uint64_t process = strtoull(name, &suffix, 16);
    bool is_peer = strcmp(suffix, SPOOL_SUFFIX) == 0 && process != peers.own;
    struct peer *peer = is_peer ? peer_for(process) : NULL;
    if (!peer)
        return;
    peer->last_look = peers.look;
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    long file = peer->dead ? -1 : syscall(SYS_openat, folder, name, flags);
    if (file < 0)
        return;
    examine(peer, file);
    syscall(SYS_close, file);
}

void peers_look(uint64_t own_process)
{
    peers.own = own_process;
    peers.look++;
    long folder = syscall(SYS_openat, AT_FDCWD, spool_folder(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    folder_each((int)folder, visit);
    syscall(SYS_close, folder);
}

void peers_forget_after_fork(void)
{
    memset(&peers, 0, sizeof peers);
}
