#include "run/room.h"

#include "base/clock.h"
#include "base/disk.h"
#include "base/program.h"
#include "base/walk.h"
#include "run/cancel.h"
#include "run/state.h"
#include "workspace/workspace.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define RESERVE_FILE "reserve"
#define PAUSE_MS 250
#define ENTRY_BYTES 4096 /* What an empty file counts as: inodes run out too. */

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
static bool give_back(const char *run_folder, struct disk disk)
{
    uint64_t held = reserve_bytes(run_folder);
    uint64_t kept = disk.margin_bytes / 2;
    if (held <= kept)
        return false;
    uint64_t size = held - kept > disk.margin_bytes / 8 ? held - disk.margin_bytes / 8 : kept;
    return truncate(path_join(run_folder, RESERVE_FILE).text, (off_t)size) == 0;
}

struct written {
    uint64_t since_ms;
    uint64_t bytes;
};

static int add_written(void *context, int folder, const char *name, const struct stat *info)
{
    struct written *written = context;
    uint64_t bytes = (uint64_t)info->st_blocks * 512;
    (void)folder;
    if ((uint64_t)info->st_ctime >= written->since_ms / 1000 && strcmp(name, RESERVE_FILE) != 0)
        written->bytes += bytes > ENTRY_BYTES ? bytes : ENTRY_BYTES;
    return 0;
}

/* Whether to end the run would free enough to matter. */
static bool steps_fill_disk(const struct run *run, struct disk disk)
{
    struct written written = {.since_ms = run->first_step_ms};
    walk_tree(recorder_folder(run->recorder), add_written, &written);
    return run_totals(run).steps > 1 && written.bytes >= disk.margin_bytes / 2;
}

enum status room_before_step(struct run *run, struct error *err)
{
    const char *folder = recorder_folder(run->recorder);
    if (run->first_step_ms == 0)
        run->first_step_ms = clock_unix_ms();
    top_up(folder);
    bool waited = false;
    for (struct disk disk; disk_is_full(disk = disk_measure(folder));) {
        if (give_back(folder, disk))
            continue;
        if (!waited && steps_fill_disk(run, disk))
            return error_set(err, ST_FULL,
                             "the steps keep the disk full, so no more can be recorded");
        if (cancel_requested())
            return error_set(err, ST_UNAVAILABLE, "while " ROOM_WAITING);
        if (!waited)
            program_say(ROOM_WAITING ": %s", folder);
        waited = true;
        clock_sleep_ms(PAUSE_MS);
    }
    if (waited) {
        program_say(ROOM_IS_BACK);
        top_up(folder);
    }
    return ST_OK;
}

void room_after_step(const struct run *run)
{
    const char *folder = recorder_folder(run->recorder);
    struct disk disk = disk_measure(folder);
    if (disk.free_bytes < disk.margin_bytes / 8)
        give_back(folder, disk);
}

void room_release(const char *run_folder)
{
    struct error err;
    if (workspace_remove_folder(path_join(run_folder, ROOM_SANDBOX_FOLDER).text, &err) != ST_OK)
        program_say("warning: %s", err.message);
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

void room_reclaim(const char *home)
{
    struct strings names = {0};
    struct error ignored;
    if (disk_measure(home).free_bytes >= disk_measure(home).margin_bytes ||
        folder_list(path_join(home, RECORDER_SPOOL_FOLDER).text, "", &names, &ignored) != ST_OK)
        strings_free(&names);
    for (size_t i = 0; i < names.count; i++) {
        struct path folder = path_format("%s/" RECORDER_RUNS_FOLDER "/%s", home, names.items[i]);
        int fd = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            continue;
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            room_release(folder.text);
        close(fd);
    }
    strings_free(&names);
}
