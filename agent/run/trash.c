#include "run/trash.h"

#include "base/disk.h"
#include "base/files.h"
#include "base/process.h"
#include "base/walk.h"
#include "workspace/patch.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

/* Less than this is removed in a few hundredths of a second. */
#define LARGE_BYTES ((uint64_t)64 << 20)
#define ENTRY_BYTES ((uint64_t)32 << 10) /* Removing an entry takes as long as freeing this. */
/* With less free, the room may be needed at once: for the patch, the log or the next copy. */
#define AMPLE_BYTES ((uint64_t)1 << 30)
#define LOW_PRIORITY 10

static int add_cost(void *context, const struct walk_entry *entry)
{
    uint64_t *bytes = context;
    *bytes += ENTRY_BYTES + (uint64_t)entry->info.st_blocks * 512;
    return *bytes < LARGE_BYTES ? 0 : WALK_STOP;
}

static bool is_large(const char *path)
{
    struct stat info;
    if (lstat(path, &info) != 0)
        return false;
    uint64_t bytes = (uint64_t)info.st_blocks * 512;
    const struct walk_config config = {
        .visit = add_cost, .context = &bytes, .unlock = S_IRUSR | S_IXUSR, .one_mount = true};
    if (S_ISDIR(info.st_mode))
        walk_path(path, &config);
    return bytes >= LARGE_BYTES;
}

static bool has_ample_room(const char *home)
{
    return disk_measure(home).free_bytes >= AMPLE_BYTES;
}

/* Only names with the mark are ours: the home may be a folder that had a `trash` before. */
static void list_trash(const char *home, struct strings *paths)
{
    struct path trash = path_join(home, TRASH_FOLDER);
    struct strings names = {0};
    struct error ignored;
    if (folder_list(trash.text, "", &names, &ignored) == ST_OK)
        for (size_t i = 0; i < names.count; i++)
            if (strstr(names.items[i], TRASH_MARK) != NULL)
                strings_add(paths, path_join(trash.text, names.items[i]).text);
    strings_free(&names);
}

bool trash_is_empty(const char *home)
{
    struct strings paths = {0};
    list_trash(home, &paths);
    bool is_empty = paths.count == 0;
    strings_free(&paths);
    return is_empty;
}

void trash_empty(const char *home)
{
    struct strings paths = {0};
    list_trash(home, &paths);
    for (size_t i = 0; i < paths.count; i++)
        folder_remove(paths.items[i]); /* What stays is tried again at the next start. */
    strings_free(&paths);
}

void trash_empty_in_turn(const char *home)
{
    /* systemd sends this when the agent's unit ends, and then waits for us. */
    signal(SIGTERM, SIG_IGN);
    setpriority(PRIO_PROCESS, 0, LOW_PRIORITY);
    int fd = open(path_join(home, TRASH_FOLDER).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        flock(fd, LOCK_EX); /* Two at once would be slower, but do no harm. */
    trash_empty(home);
    io_close(&fd);
}

/* It gets none of our streams, and does not keep our working folder busy. */
static void empty_in_background(const char *home)
{
    struct path absolute;
    const char *const argv[] = {"nightlog-agent", TRASH_COMMAND, "--env-file=/dev/null",
                                absolute.text, NULL};
    const struct process_config config = {
        .kind = PROCESS_DAEMON, .program = PROCESS_SELF, .argv = argv, .folder = "/"};
    struct process process;
    struct error ignored;
    /* The first process of a container takes all the others with it when it ends. */
    if (getpid() == 1 || realpath(home, absolute.text) == NULL ||
        process_start(&config, &process, &ignored) != ST_OK)
        trash_empty(home);
}

void trash_resume(const char *home)
{
    if (trash_is_empty(home))
        return;
    if (has_ample_room(home))
        empty_in_background(home);
    else
        trash_empty(home);
}

static struct path home_of(const char *run_folder)
{
    return path_parent(path_parent(run_folder).text);
}

static bool is_worth_moving(const char *run_folder, const char *name)
{
    return has_ample_room(run_folder) && is_large(path_join(run_folder, name).text);
}

static bool move_to_trash(const char *run_folder, const char *name)
{
    struct path trash = path_join(home_of(run_folder).text, TRASH_FOLDER);
    struct path moved = path_format("%s/%s" TRASH_MARK "%08x", trash.text,
                                    tree_base_name(run_folder), (unsigned)randombytes_random());
    mkdir(trash.text, 0700);
    return rename(path_join(run_folder, name).text, moved.text) == 0;
}

bool trash_remove(const char *run_folder, const char *name)
{
    if (!is_worth_moving(run_folder, name) || !move_to_trash(run_folder, name))
        return folder_remove(path_join(run_folder, name).text);
    empty_in_background(home_of(run_folder).text);
    return true;
}

enum status trash_discard_copy(const char *run_folder, struct error *err)
{
    static const char *const names[] = {SNAPSHOT_COPY_FOLDER, SNAPSHOT_DATA_FILE,
                                        SNAPSHOT_OBJECTS_FOLDER, PATCH_SANDBOX_FOLDER};
    if (snapshot_invalidate(run_folder, err) != ST_OK)
        return error_status(err);
    bool moves = false;
    for (size_t i = 0; !moves && i < COUNT_OF(names); i++)
        moves = is_worth_moving(run_folder, names[i]);
    for (size_t i = 0; moves && i < COUNT_OF(names); i++)
        move_to_trash(run_folder, names[i]);
    enum status st = patch_discard(run_folder, err); /* Whatever was not moved. */
    if (moves)
        empty_in_background(home_of(run_folder).text);
    return st;
}
