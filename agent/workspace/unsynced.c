#include "workspace/unsynced.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define MAGIC "nightlog-unsynced "
#define HEADER MAGIC "1\n"
#define MAX_BYTES 4096

/* False if the boot has no ID that can be read. */
static bool encode(struct buffer *out)
{
    struct error ignored;
    buffer_append_str(out, HEADER);
    return file_read("/proc/sys/kernel/random/boot_id", MAX_BYTES, out, &ignored) == ST_OK &&
           out->len > sizeof HEADER;
}

enum status unsynced_mark(const char *run_folder, struct error *err)
{
    struct buffer mark = {0};
    encode(&mark);
    enum status st = buffer_check(&mark, err);
    if (st == ST_OK)
        st = file_replace(&io_system, path_join(run_folder, UNSYNCED_FILE).text, buffer_view(&mark),
                          0600, err);
    buffer_free(&mark);
    return st;
}

enum status unsynced_check(const char *run_folder, struct error *err)
{
    struct buffer found = {0}, ours = {0};
    enum status st = file_read(path_join(run_folder, UNSYNCED_FILE).text, MAX_BYTES, &found, err);
    struct bytes rest = buffer_view(&found);
    if (st == ST_NOT_FOUND)
        st = ST_OK;
    else if (st == ST_OK && !bytes_skip_prefix(&rest, HEADER) && bytes_skip_prefix(&rest, MAGIC))
        st = error_set(err, ST_NEWER, UNSYNCED_FILE " needs a newer nightlog-agent");
    else if (st == ST_OK &&
             !(encode(&ours) && bytes_equal(buffer_view(&found), buffer_view(&ours))))
        st = error_set(err, ST_IO,
                       "the machine may have stopped before the copy of the workspace was on "
                       "disk, so files in it may be empty or missing");
    buffer_free(&found);
    buffer_free(&ours);
    return st;
}

struct syncer {
    int folder;
    uint64_t due_ms;
    pthread_t thread;
    pthread_mutex_t lock; /* Guards `stops`. */
    pthread_cond_t stopping;
    bool stops;
};

static void *sync_when_due(void *context)
{
    struct syncer *syncer = context;
    pthread_mutex_lock(&syncer->lock);
    while (!syncer->stops && thread_wait_until(&syncer->stopping, &syncer->lock, syncer->due_ms))
        continue;
    pthread_mutex_unlock(&syncer->lock);
    if (clock_steady_ms() >= syncer->due_ms && syncfs(syncer->folder) == 0 &&
        unlinkat(syncer->folder, UNSYNCED_FILE, 0) == 0)
        fsync(syncer->folder);
    return NULL;
}

enum status syncer_start(const char *run_folder, uint64_t delay_ms, struct syncer **out,
                         struct error *err)
{
    struct syncer *syncer = malloc(sizeof *syncer);
    *out = NULL;
    if (syncer == NULL)
        return error_no_memory(err);
    *syncer = (struct syncer){.folder = open(run_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                              .due_ms = clock_steady_ms() + delay_ms,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .stopping = PTHREAD_COND_INITIALIZER};
    int code = syncer->folder < 0 ? errno : thread_start(&syncer->thread, 0, sync_when_due, syncer);
    if (code == 0) {
        *out = syncer;
        return ST_OK;
    }
    io_close(&syncer->folder);
    free(syncer);
    return error_system(err, code, "begin to sync %s", run_folder);
}

void syncer_stop(struct syncer *syncer)
{
    if (syncer == NULL)
        return;
    pthread_mutex_lock(&syncer->lock);
    syncer->stops = true;
    pthread_cond_signal(&syncer->stopping);
    pthread_mutex_unlock(&syncer->lock);
    pthread_join(syncer->thread, NULL);
    close(syncer->folder);
    free(syncer);
}
