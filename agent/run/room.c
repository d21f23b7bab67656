#include "run/room.h"

#include "base/clock.h"
#include "base/disk.h"
#include "base/program.h"
#include "base/walk.h"
#include "run/cancel.h"
#include "run/state.h"
#include "run/trash.h"
#include "workspace/prune.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define RESERVE_FILE "reserve"
#define PAUSE_MS 100
#define LONGEST_PAUSE_MS 2000
#define BRIEF_WAIT_MS 3000 /* Long enough for another run that filled the disk to be stopped. */
#define ENTRY_BYTES 4096   /* What an empty file counts as: inodes run out too. */

static uint64_t reserve_bytes(const char *run_folder)
{
    struct stat info;
    return stat(path_join(run_folder, RESERVE_FILE).text, &info) == 0 ? (uint64_t)info.st_size : 0;
}

/* Leaves a quarter of the margin free, and so never takes back what was just given. */
static void top_up(const char *run_folder)
{
    struct disk disk = disk_measure(run_folder);
    uint64_t held = reserve_bytes(run_folder);
    if (held >= disk.margin_bytes || disk.free_bytes <= disk.margin_bytes / 4)
        return;
    uint64_t spare = disk.free_bytes - disk.margin_bytes / 4;
    uint64_t size = spare < disk.margin_bytes - held ? held + spare : disk.margin_bytes;
    int fd = open(path_join(run_folder, RESERVE_FILE).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    (void)posix_fallocate(fd, 0, (off_t)size); /* If it fails, the next step tries again. */
    close(fd);
}

/* False if only the half for the end of the run is left. */
static bool give_back(const char *run_folder)
{
    struct disk disk = disk_measure(run_folder);
    uint64_t held = reserve_bytes(run_folder);
    uint64_t kept = disk.margin_bytes / 2;
    if (held <= kept)
        return false;
    uint64_t size = held - kept > disk.margin_bytes / 8 ? held - disk.margin_bytes / 8 : kept;
    return truncate(path_join(run_folder, RESERVE_FILE).text, (off_t)size) == 0;
}

bool room_wait(struct room_wait *wait, const char *why)
{
    if (wait->waited_ms == 0)
        program_say(ROOM_WAITING ": %s", why);
    uint64_t pause_ms = wait->waited_ms / 2 + PAUSE_MS;
    pause_ms = pause_ms < LONGEST_PAUSE_MS ? pause_ms : LONGEST_PAUSE_MS;
    for (uint64_t end_ms = wait->waited_ms + pause_ms; wait->waited_ms < end_ms;) {
        if (cancel_repeated() || (cancel_requested() && wait->waited_ms >= BRIEF_WAIT_MS))
            return false;
        clock_sleep_ms(PAUSE_MS);
        wait->waited_ms += PAUSE_MS;
    }
    return true;
}

void room_wait_end(const struct room_wait *wait)
{
    if (wait->waited_ms > 0)
        program_say(ROOM_IS_BACK);
}

struct written {
    time_t since;
    uint64_t bytes;
};

static int add_written(void *context, const struct walk_entry *entry)
{
    struct written *written = context;
    uint64_t bytes = (uint64_t)entry->info.st_blocks * 512;
    if (entry->info.st_ctime >= written->since && strcmp(entry->path, RESERVE_FILE) != 0)
        written->bytes += bytes > ENTRY_BYTES ? bytes : ENTRY_BYTES;
    return 0;
}

/* Whether what the steps wrote, or before the first one the copy, is enough to matter. */
static bool run_fills_disk(const struct run *run)
{
    struct written written = {run_totals(run).steps > 1 ? (time_t)(run->first_step_ms / 1000) : 0,
                              0};
    const struct walk_config config = {
        .visit = add_written, .context = &written, .unlock = S_IRUSR | S_IXUSR, .one_mount = true};
    walk_path(recorder_folder(run->recorder), &config);
    return written.bytes >= disk_measure(recorder_folder(run->recorder)).margin_bytes / 2;
}

/* The spool must have room for what the step may do, and the log for what it has yet to take. The
 * sync comes first, as the spool grows its own reserve when it is written to. */
static bool has_room(struct run *run)
{
    const char *folder = recorder_folder(run->recorder);
    uint64_t margin = disk_measure(folder).margin_bytes;
    uint64_t for_step =
        margin / 2 < RECORDER_RESERVE_BYTES ? margin / 4 : RECORDER_RESERVE_BYTES / 2;
    struct error later; /* Any other failure comes again in the wait for the receipt. */
    if (recorder_sync(run->recorder, &later) == ST_FULL ||
        recorder_reserve(run->recorder, for_step, &later) == ST_FULL)
        return false;
    struct disk disk = disk_measure(folder);
    uint64_t backlog = recorder_backlog_bytes(run->recorder);
    disk.free_bytes = disk.free_bytes > backlog ? disk.free_bytes - backlog : 0;
    return !disk_is_full(disk);
}

/* The wait for a receipt gives no room back. So on a tight disk, see the log take the backlog
 * before that wait begins, and look again. */
static bool still_has_room(struct run *run)
{
    static const struct retry_policy briefly = {BRIEF_WAIT_MS, true, cancel_requested};
    struct disk disk = disk_measure(recorder_folder(run->recorder));
    struct error later;
    if (disk.free_bytes >= disk.margin_bytes + recorder_backlog_bytes(run->recorder))
        return true;
    (void)!recorder_deliver(run->recorder, &briefly, &later);
    return has_room(run);
}

enum status room_before_step(struct run *run, struct error *err)
{
    const char *folder = recorder_folder(run->recorder);
    struct room_wait wait = {0};
    bool filled_by_others = false;
    if (run->first_step_ms == 0)
        run->first_step_ms = clock_unix_ms();
    top_up(folder);
    while (!has_room(run) || !still_has_room(run)) {
        if (give_back(folder))
            continue;
        if (wait.waited_ms >= BRIEF_WAIT_MS && !filled_by_others) {
            if (run_fills_disk(run))
                return error_set(err, ST_FULL,
                                 "this run's files keep the disk full, so no further step can be "
                                 "recorded");
            filled_by_others = true;
        }
        if (cancel_requested() || !room_wait(&wait, "no step can be recorded"))
            return error_set(err, ST_UNAVAILABLE, "while " ROOM_WAITING);
    }
    if (wait.waited_ms > 0)
        top_up(folder);
    room_wait_end(&wait);
    return ST_OK;
}

void room_after_step(const struct run *run)
{
    const char *folder = recorder_folder(run->recorder);
    struct disk disk = disk_measure(folder);
    if (disk.free_bytes < disk.margin_bytes / 8)
        give_back(folder);
}

bool room_is_short(const struct run *run)
{
    struct disk disk = disk_measure(recorder_folder(run->recorder));
    return disk.free_bytes / 2 < disk.margin_bytes + recorder_backlog_bytes(run->recorder);
}

void room_release(const char *run_folder)
{
    trash_remove(run_folder, PATCH_SANDBOX_FOLDER);
    unlink(path_join(run_folder, RESERVE_FILE).text);
}

bool room_run_is_live(const char *run_folder)
{
    int fd = open(run_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool live = flock(fd, LOCK_SH | LOCK_NB) != 0;
    close(fd);
    return live;
}

/* The reserve is usually enough. It is gone if the process died while it was ending the run. */
static void reclaim_run(const char *run_folder)
{
    room_release(run_folder);
    if (!disk_is_full(disk_measure(run_folder)))
        return;
    struct changes changes;
    struct error ignored;
    enum status st = changes_find(run_folder, NULL, &changes, &ignored);
    if (st == ST_OK)
        prune_copy(&changes);
    else if (st == ST_NOT_FOUND && changes.root < 0) /* It died making the copy, or removing it. */
        (void)!patch_discard(run_folder, &ignored);
    changes_free(&changes);
}

void room_reclaim(const char *home)
{
    trash_resume(home);
    struct disk disk = disk_measure(home);
    if (disk.free_bytes >= disk.margin_bytes)
        return;
    struct strings names = {0};
    struct error ignored;
    enum status st = folder_list(path_join(home, RECORDER_SPOOL_FOLDER).text, "", &names, &ignored);
    for (size_t i = 0; st == ST_OK && i < names.count; i++) {
        struct path folder = path_format("%s/" RECORDER_RUNS_FOLDER "/%s", home, names.items[i]);
        int fd = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            reclaim_run(folder.text);
        io_close(&fd);
    }
    strings_free(&names);
}
