#include "unit/fake_disk.h"

#include "base/files.h"
#include "unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_NODES 256
#define MAX_NAMES 256
#define MAX_CHANGES 256
#define MAX_FDS 256

struct change { /* A write, or with no data a truncation. */
    uint64_t offset;
    struct buffer data;
};

struct node {
    bool is_folder;
    struct buffer durable;
    struct change changes[MAX_CHANGES];
    size_t change_count;
};

struct name {       /* In the order of their making, so a folder comes before what it holds. */
    char path[160]; /* Within the scratch folder. */
    struct node *current, *durable;
};

struct fake_disk {
    struct io io;
    struct path folder;
    struct node *nodes[MAX_NODES];
    size_t node_count;
    struct name names[MAX_NAMES];
    size_t name_count;
    struct node *open[MAX_FDS];
    uint64_t calls, failing_call;
    enum fault fault;
    void (*watch)(void *context, struct bytes data);
    void *context;
};

static struct node *new_node(struct fake_disk *disk, bool is_folder)
{
    struct node *node = calloc(1, sizeof *node);
    REQUIRE(node != NULL && disk->node_count < MAX_NODES, "too many files");
    node->is_folder = is_folder;
    return disk->nodes[disk->node_count++] = node;
}

static void drop_changes(struct node *node)
{
    for (; node->change_count > 0; node->change_count--)
        buffer_free(&node->changes[node->change_count - 1].data);
}

static void add_change(struct node *node, uint64_t offset, struct bytes data)
{
    REQUIRE(node != NULL && node->change_count < MAX_CHANGES, "too many writes without a sync");
    node->changes[node->change_count] = (struct change){.offset = offset};
    buffer_append(&node->changes[node->change_count++].data, data);
}

static void resize(struct buffer *file, size_t size)
{
    if (size > file->len)
        memset(buffer_reserve(file, size - file->len), 0, size - file->len);
    file->len = size;
}

/* Of a write, only bytes [begin, end) land. */
static void apply(struct buffer *file, const struct change *change, size_t begin, size_t end)
{
    if (change->data.len == 0 || change->offset + end > file->len)
        resize(file, change->offset + end);
    if (end > begin)
        memcpy(file->ptr + change->offset + begin, change->data.ptr + begin, end - begin);
}

static const char *relative(const struct fake_disk *disk, const char *path)
{
    size_t len = strlen(disk->folder.text);
    REQUIRE(strncmp(path, disk->folder.text, len) == 0, "%s is not on the fake disk", path);
    for (path += len; path[0] == '/' || (path[0] == '.' && (path[1] == '/' || path[1] == '\0'));)
        path++;
    return path;
}

static struct name *find_name(struct fake_disk *disk, const char *path)
{
    for (size_t i = 0; i < disk->name_count; i++) {
        if (strcmp(disk->names[i].path, path) == 0)
            return &disk->names[i];
    }
    REQUIRE(disk->name_count < MAX_NAMES, "too many names");
    struct name *name = &disk->names[disk->name_count++];
    *name = (struct name){.current = NULL};
    REQUIRE(bytes_to_string(bytes_str(path), name->path, sizeof name->path), "a long name");
    return name;
}

struct outcome {
    bool acts;
    bool halfway;
    int code;
};

static struct outcome next_call(struct fake_disk *disk)
{
    disk->calls++;
    if (disk->failing_call > 0 && disk->calls > disk->failing_call && disk->fault == FAULT_CRASH)
        return (struct outcome){.code = EIO};
    if (disk->calls != disk->failing_call)
        return (struct outcome){.acts = true};
    return (struct outcome){disk->fault == FAULT_LANDED,
                            disk->fault == FAULT_SHORT || disk->fault == FAULT_CRASH,
                            disk->fault == FAULT_SHORT ? ENOSPC : EIO};
}

static int fake_open(void *context, const char *path, int flags, mode_t mode, int *fd)
{
    struct fake_disk *disk = context;
    struct outcome outcome = next_call(disk);
    int code = outcome.code != 0 ? outcome.code : io_system.open(NULL, path, flags, mode, fd);
    if (code != 0)
        return code;
    struct name *name = find_name(disk, relative(disk, path));
    if (name->current == NULL)
        name->current = new_node(disk, false);
    REQUIRE(*fd < MAX_FDS, "descriptors are leaking");
    disk->open[*fd] = name->current;
    return 0;
}

static int fake_write_all(void *context, int fd, struct bytes data, uint64_t offset)
{
    struct fake_disk *disk = context;
    struct outcome outcome = next_call(disk);
    if (disk->watch != NULL)
        disk->watch(disk->context, data);
    data.len = outcome.acts ? data.len : outcome.halfway ? data.len / 2 : 0;
    if (data.len > 0) {
        REQUIRE(io_system.write_all(NULL, fd, data, offset) == 0, "the real write failed");
        add_change(disk->open[fd], offset, data);
    }
    return outcome.code;
}

static int fake_truncate(void *context, int fd, uint64_t size)
{
    struct fake_disk *disk = context;
    struct outcome outcome = next_call(disk);
    if (outcome.acts) {
        REQUIRE(io_system.truncate(NULL, fd, size) == 0, "the real truncation failed");
        add_change(disk->open[fd], size, bytes_of(NULL, 0));
    }
    return outcome.code;
}

static int fake_sync(void *context, int fd)
{
    struct fake_disk *disk = context;
    struct outcome outcome = next_call(disk);
    struct node *node = disk->open[fd];
    if (outcome.code != 0 && disk->fault == FAULT_CRASH)
        return outcome.code;
    for (size_t i = 0; i < node->change_count; i++) {
        if (outcome.acts || node->changes[i].data.len == 0) /* A size is not a page. */
            apply(&node->durable, &node->changes[i], 0, node->changes[i].data.len);
    }
    drop_changes(node);
    return outcome.code;
}

static int fake_sync_folder(void *context, const char *path)
{
    struct fake_disk *disk = context;
    struct outcome outcome = next_call(disk);
    const char *folder = relative(disk, path)[0] != '\0' ? relative(disk, path) : ".";
    for (size_t i = 0; outcome.acts && i < disk->name_count; i++) {
        if (strcmp(path_parent(disk->names[i].path).text, folder) == 0)
            disk->names[i].durable = disk->names[i].current;
    }
    return outcome.code;
}

static int fake_rename(void *context, const char *from, const char *to, bool replace)
{
    struct fake_disk *disk = context;
    struct outcome outcome = next_call(disk);
    int code = outcome.acts ? io_system.rename(NULL, from, to, replace) : outcome.code;
    if (code == 0) {
        struct name *old = find_name(disk, relative(disk, from));
        find_name(disk, relative(disk, to))->current = old->current;
        old->current = NULL;
    }
    return code != 0 ? code : outcome.code;
}

static int fake_remove(void *context, const char *path)
{
    struct fake_disk *disk = context;
    struct outcome outcome = next_call(disk);
    int code = outcome.acts ? io_system.remove(NULL, path) : outcome.code;
    if (code == 0)
        find_name(disk, relative(disk, path))->current = NULL;
    return code != 0 ? code : outcome.code;
}

static int fake_make_folder(void *context, const char *path, mode_t mode)
{
    struct fake_disk *disk = context;
    struct outcome outcome = next_call(disk);
    int code = outcome.acts ? io_system.make_folder(NULL, path, mode) : outcome.code;
    if (code == 0)
        find_name(disk, relative(disk, path))->current = new_node(disk, true);
    return code != 0 ? code : outcome.code;
}

struct fake_disk *fake_disk_create(void)
{
    struct fake_disk *disk = calloc(1, sizeof *disk);
    REQUIRE(disk != NULL, "out of memory");
    disk->io =
        (struct io){fake_open,   fake_write_all, fake_truncate,    fake_sync, fake_sync_folder,
                    fake_rename, fake_remove,    fake_make_folder, disk};
    disk->folder =
        path_format("%s/nightlog-disk-XXXXXX", access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    REQUIRE(mkdtemp(disk->folder.text) != NULL, "no scratch folder");
    return disk;
}

static void forget(struct fake_disk *disk)
{
    for (size_t i = 0; i < disk->node_count; i++) {
        drop_changes(disk->nodes[i]);
        buffer_free(&disk->nodes[i]->durable);
        free(disk->nodes[i]);
    }
    disk->node_count = disk->name_count = 0;
}

void fake_disk_free(struct fake_disk *disk)
{
    forget(disk);
    folder_remove(disk->folder.text);
    free(disk);
}

const struct io *fake_disk_io(struct fake_disk *disk)
{
    return &disk->io;
}

const char *fake_disk_folder(const struct fake_disk *disk)
{
    return disk->folder.text;
}

void fake_disk_fail(struct fake_disk *disk, uint64_t call, enum fault fault)
{
    disk->calls = 0;
    disk->failing_call = call;
    disk->fault = fault;
}

uint64_t fake_disk_calls(const struct fake_disk *disk)
{
    return disk->calls;
}

void fake_disk_watch(struct fake_disk *disk, void (*watch)(void *context, struct bytes data),
                     void *context)
{
    disk->watch = watch;
    disk->context = context;
}

/* Makes the real files anew from what is durable. What was in a lost folder is lost. */
static void boot(struct fake_disk *disk)
{
    struct strings top;
    struct error err;
    REQUIRE_OK(folder_list(disk->folder.text, "", &top, &err), err);
    for (size_t i = 0; i < top.count; i++)
        folder_remove(path_join(disk->folder.text, top.items[i]).text);
    strings_free(&top);
    for (size_t i = 0; i < disk->name_count; i++) {
        struct name *name = &disk->names[i];
        struct path path = path_join(disk->folder.text, name->path);
        if (!path_exists(path_parent(path.text).text))
            name->durable = NULL;
        name->current = name->durable;
        if (name->current != NULL && name->current->is_folder) {
            REQUIRE(mkdir(path.text, 0700) == 0, "make %s", path.text);
        } else if (name->current != NULL) {
            int fd = open(path.text, O_WRONLY | O_CREAT | O_EXCL, 0600);
            REQUIRE(io_write_stream(fd, buffer_view(&name->current->durable)) == 0, "%s",
                    path.text);
            close(fd);
        }
    }
}

static size_t pick(uint64_t *seed, size_t below)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(*seed >> 33) % below;
}

void fake_disk_lose_power(struct fake_disk *disk, enum survival survival, uint64_t seed)
{
    for (size_t i = 0; i < disk->node_count; i++) {
        struct node *node = disk->nodes[i];
        for (size_t j = 0; survival != SURVIVES_NONE && j < node->change_count; j++) {
            size_t len = node->changes[j].data.len, cut = pick(&seed, len + 1);
            size_t how = survival == SURVIVES_ALL ? 0 : pick(&seed, 4);
            if (how < 3) /* Whole, its start, its end, or not at all. */
                apply(&node->durable, &node->changes[j], how == 2 ? cut : 0, how == 1 ? cut : len);
        }
        drop_changes(node);
    }
    for (size_t i = 0; survival != SURVIVES_NONE && i < disk->name_count; i++) {
        if (survival == SURVIVES_ALL || pick(&seed, 2) == 0)
            disk->names[i].durable = disk->names[i].current;
    }
    boot(disk);
}

void fake_disk_copy(struct fake_disk *to, const struct fake_disk *from)
{
    forget(to);
    for (size_t i = 0; i < from->name_count; i++) {
        const struct node *node = from->names[i].durable;
        if (node == NULL)
            continue;
        struct name *name = find_name(to, from->names[i].path);
        name->durable = new_node(to, node->is_folder);
        buffer_append(&name->durable->durable, buffer_view(&node->durable));
    }
    boot(to);
}

bool fake_disk_holds(const struct fake_disk *disk, struct bytes needle)
{
    bool found = false;
    for (size_t i = 0; !found && i < disk->name_count; i++) {
        const struct name *name = &disk->names[i];
        struct buffer file = {0};
        struct error err;
        if (name->current == NULL || name->current->is_folder)
            continue;
        REQUIRE_OK(file_read(path_join(disk->folder.text, name->path).text, SIZE_MAX, &file, &err),
                   err);
        found = file.len > 0 && memmem(file.ptr, file.len, needle.ptr, needle.len) != NULL;
        buffer_free(&file);
    }
    return found;
}
