#include "sandbox/view.h"

#include "base/path.h"
#include "sandbox/folders.h"
#include "sandbox/inside/protocol.h"
#include "sandbox/observe/credentials.h"
#include "sandbox/observe/dns.h"
#include "sandbox/observe/reads.h"
#include "sandbox/payload.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NO_OWNER ((uid_t)-1)

/* The steps own what `mapped` owns on the host. */
static bool is_closed(const char *folder, uid_t mapped)
{
    struct stat info;
    return geteuid() == 0 && stat(folder, &info) == 0 &&
           !(info.st_mode & (info.st_uid == mapped ? S_IXUSR : S_IXOTH));
}

static void stop_at_closed_folder(char *path, const char *top, uid_t mapped)
{
    for (char *end = path + strlen(top); (end = strchr(end + 1, '/'));) {
        *end = '\0';
        if (is_closed(path, mapped))
            return;
        *end = '/';
    }
}

void view_stop_at_closed_folder(char *path, const char *top)
{
    stop_at_closed_folder(path, top, NO_OWNER);
}

void view_list_secrets(const struct settings *settings, struct strings *out)
{
    struct strings names = {0};
    for (size_t i = 0; i < settings->hidden.count; i++)
        strings_add(&names, settings->hidden.items[i]);
    for (size_t i = 0; i < settings->channels.count; i++)
        strings_add(&names, settings->channels.items[i]);
    if (settings->user_home[0] && settings->mounts.count + settings->extras.count > 0)
        credentials_list(settings->user_home, &names);
    char real[PATH_MAX];
    for (size_t i = 0; i < names.count; i++)
        if (realpath(names.items[i], real))
            strings_add(out, real);
    out->failed |= names.failed;
    strings_free(&names);
}

struct hash view_secrets_hash(const struct settings *settings)
{
    struct strings secrets = {0};
    struct buffer text = {0};
    view_list_secrets(settings, &secrets);
    for (size_t i = 0; i < secrets.count; i++) {
        const char *path = secrets.items[i];
        bool shown = path_below(path, "/usr") || path_below(path, "/etc");
        for (size_t k = 0; k < settings->mount_sources.count; k++)
            shown |= path_below(path, settings->mount_sources.items[k]) != NULL;
        for (size_t k = 0; k < settings->extras.count; k++)
            shown |= settings->extras.items[k].kind <= EXTRA_CACHE &&
                     path_below(path, settings->extras.items[k].source);
        struct stat info;
        if (shown && stat(path, &info) == 0)
            buffer_printf(&text, "%s %" PRIu64 "\n", path, (uint64_t)info.st_ino);
    }
    struct hash hash = hash_bytes(buffer_view(&text));
    buffer_free(&text);
    strings_free(&secrets);
    return hash;
}

static void add(const struct view *view, struct view_item item)
{
    view->add(view->context, &item);
}

static void add_file(const struct view *view, const char *path, mode_t mode, const char *text)
{
    add(view, (struct view_item){VIEW_NEW_FILE, path, .content = bytes_str(text), .mode = mode});
}

/* Under the strict profile nobody can read /etc/passwd, and a module answers for the C library, so
 * that only a deliberate read is evidence. Programs that do without that library need the file. */
static void add_accounts(const struct view *view)
{
    const struct settings *settings = view->settings;
    const char *module = view->nss_module;
    char text[200];
    snprintf(text, sizeof text, "passwd: %s\ngroup: %s\nshadow: %s\nhosts: files dns\n", module,
             module, module);
    add_file(view, "/etc/nsswitch.conf", 0644, text);
    if (settings->has_decoy)
        add(view, (struct view_item){VIEW_COVER_FILE, .path = "/etc/shadow"});
    else
        add_file(view, "/etc/shadow", 0, "");
    if (settings->profile == SANDBOX_STRICT) {
        add_file(view, "/etc/passwd", 0, "");
        return;
    }
    /* Codex runs its model's commands with the shell that is named here, and models write bash. */
    bool has_bash = settings->image[0] == '\0' && access("/bin/bash", X_OK) == 0;
    snprintf(text, sizeof text,
             "root:x:0:0::/root:/bin/sh\n" SANDBOX_USER ":x:%" PRIu32 ":%" PRIu32 "::" SANDBOX_HOME
             ":/bin/%s\n",
             settings->step_uid, settings->step_gid, has_bash ? "bash" : "sh");
    add_file(view, "/etc/passwd", 0644, text);
    snprintf(text, sizeof text, "root:x:0:\n" SANDBOX_USER ":x:%" PRIu32 ":\n", settings->step_gid);
    add_file(view, "/etc/group", 0644, text);
}

static void add_own_parts(const struct view *view, const struct sandbox_step *step)
{
    const struct settings *settings = view->settings;
    add_accounts(view);
    add_file(view, "/etc/hosts", 0644,
             "127.0.0.1 localhost " SANDBOX_HOSTNAME
             "\n::1 localhost ip6-localhost " SANDBOX_HOSTNAME "\n");
    add_file(view, "/etc/host.conf", 0644, "multi on\n");
    add_file(view, "/etc/resolv.conf", 0644,
             "nameserver " DNS_SERVER "\noptions attempts:1 timeout:1\n");
    add(view,
        (struct view_item){VIEW_NEW_FILE, INIT_PATH, .content = payload_init(), .mode = 0555});

    struct path source = folders_script(settings);
    if (settings->folder[0])
        add(view, (struct view_item){VIEW_SHOW, SANDBOX_SCRIPT, .source = source.text});
    else if (step->script.ptr)
        add(view, (struct view_item){VIEW_NEW_FILE, SANDBOX_SCRIPT, .content = step->script,
                                     .mode = 0644});
    for (enum scratch_folder i = 0; i < SCRATCH_FOLDER_COUNT; i++) {
        enum view_kind kind = folders_source(settings, i, &source) ? VIEW_SHARE : VIEW_IN_MEMORY;
        if (settings->has_decoy && reads_watch_folder(settings, i))
            kind = VIEW_WATCHED;
        add(view, (struct view_item){kind, scratch_folders[i], .source = source.text});
    }
    if (settings->workspace[0])
        add(view, (struct view_item){VIEW_SHARE, SANDBOX_WORKSPACE, .source = settings->workspace});
}

/* Covers the secrets inside the host's folder `source`, which the step sees as `shown`. */
static void add_covers(const struct view *view, struct strings *secrets, const char *source,
                       const char *shown, uid_t mapped)
{
    struct strings inside = {0};
    for (size_t i = 0; i < secrets->count; i++) {
        const char *rest = path_below(secrets->items[i], source);
        if (!rest || !*rest)
            continue;
        char real[PATH_MAX];
        snprintf(real, sizeof real, "%s", secrets->items[i]);
        stop_at_closed_folder(real, source, mapped);
        strings_add(&inside, is_closed(source, mapped) ? source : real);
    }
    for (size_t i = 0; i < inside.count; i++) {
        const char *real = inside.items[i];
        bool covered = false;
        for (size_t other = 0; other < inside.count; other++) {
            const char *rest = path_below(real, inside.items[other]);
            covered |= rest && (*rest || other < i);
        }
        char path[2 * PATH_MAX];
        struct stat info;
        snprintf(path, sizeof path, "%s%s", shown, path_below(real, source));
        if (covered || stat(real, &info) != 0)
            continue;
        enum view_kind kind = S_ISDIR(info.st_mode) ? VIEW_COVER_FOLDER : VIEW_COVER_FILE;
        /* The decoy is not asked about a connect(), and so could not deny it. */
        if (S_ISSOCK(info.st_mode) && view->settings->has_decoy)
            kind = VIEW_REPLACE_FILE;
        add(view, (struct view_item){kind, .path = path});
    }
    secrets->failed |= inside.failed;
    strings_free(&inside);
}

bool view_in_system(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->system->count; i++)
        if (path_below(path, view->system->items[i]))
            return true;
    return false;
}

/* Whether the system or another mount shows this one already. */
static bool is_redundant(const struct view *view, size_t index)
{
    const struct strings *mounts = &view->settings->mounts;
    for (size_t i = 0; i < mounts->count; i++) {
        const char *rest = path_below(mounts->items[index], mounts->items[i]);
        if (rest && (*rest || i < index))
            return true;
    }
    return view_in_system(view, mounts->items[index]);
}

/* Sets errno. */
static bool add_extra(const struct view *view, size_t index, struct strings *secrets)
{
    const struct settings *settings = view->settings;
    const struct extra *extra = &settings->extras.items[index];
    struct view_item item = {.path = extra->path, .source = extra->source};
    struct path own = folders_cache(settings, index);
    struct path files = path_join(own.text, "files");
    struct stat info = {.st_mode = S_IFDIR};
    bool is_covered = view_in_system(view, extra->path);
    if (extra->kind == EXTRA_FILE && extra->source[0]) {
        if (path_exists(extra->source))
            add(view, (struct view_item){VIEW_REPLACE_FILE, extra->path,
                                         .content = buffer_view(&extra->content), .mode = 0444});
        return true;
    }
    if (extra->kind == EXTRA_FILE) {
        if (settings->folder[0] && path_below(extra->path, SANDBOX_HOME))
            return true; /* folders_make() has put it there. */
        item = (struct view_item){is_covered ? VIEW_REPLACE_FILE : VIEW_NEW_FILE, extra->path,
                                  .content = buffer_view(&extra->content), .mode = 0644};
        info.st_mode = S_IFREG;
    } else if (extra->kind == EXTRA_LINK) {
        item.kind = VIEW_LINK;
        info.st_mode = S_IFLNK;
    } else if (extra->kind == EXTRA_READ_ONLY) {
        item.kind = VIEW_SHOW;
        if (stat(extra->source, &info) != 0)
            return errno == ENOENT; /* An upgrade may have removed it since the run began. */
    } else if (settings->cache_method == CACHES_OVERLAY && path_exists(extra->source)) {
        item.kind = VIEW_OVERLAY;
        item.own_folder = own.text;
    } else {
        item.kind = VIEW_SHARE;
        item.source = files.text;
    }
    /* The system shows what is there already, and has no room for anything new. */
    if (is_covered && (extra->kind == EXTRA_LINK || !path_exists(extra->path) ||
                       (extra->kind == EXTRA_READ_ONLY && view_in_system(view, extra->source))))
        return true;
    if (!folders_clear_way(settings, extra->path, info.st_mode & S_IFMT))
        return false;
    if (is_covered && extra->kind == EXTRA_READ_ONLY)
        item.path =
            extra->source; /* Its name is a link that is visible, and must lead somewhere. */
    add(view, item);
    /* A copy has no secrets. In it, a step could also have put a link on the way to a cover. */
    if (item.kind == VIEW_SHOW)
        add_covers(view, secrets, extra->source, item.path, NO_OWNER);
    if (item.kind == VIEW_OVERLAY)
        add_covers(view, secrets, extra->source, item.path,
                   stat(extra->source, &info) == 0 ? info.st_uid : NO_OWNER);
    return true;
}

enum status view_build(const struct view *view, const struct sandbox_step *step, struct error *err)
{
    const struct settings *settings = view->settings;
    struct strings secrets = {0};
    enum status st = ST_OK;
    view_list_secrets(settings, &secrets);
    add_own_parts(view, step);
    for (size_t i = 0; i < view->system->count; i++)
        add_covers(view, &secrets, view->system->items[i], view->system->items[i], NO_OWNER);
    for (size_t i = 0; i < settings->mounts.count; i++) {
        const char *source = settings->mount_sources.items[i];
        const char *path = settings->mounts.items[i];
        if (is_redundant(view, i)) {
            if (view_in_system(view, source) || strcmp(source, path) == 0)
                continue;
            path =
                source; /* The name is a link that is visible already, and must lead somewhere. */
        }
        struct stat info;
        if (stat(source, &info) != 0 || !folders_clear_way(settings, path, info.st_mode & S_IFMT))
            st = error_system(err, errno, "mount %s", path);
        add(view, (struct view_item){VIEW_SHOW, path, .source = source});
        add_covers(view, &secrets, source, path, NO_OWNER);
    }
    for (size_t i = 0; i < settings->extras.count; i++)
        if (!add_extra(view, i, &secrets))
            st = error_system(err, errno, "mount %s", settings->extras.items[i].path);
    if (secrets.failed)
        st = error_no_memory(err);
    strings_free(&secrets);
    return st;
}

enum status view_add_files(const struct view *view, const struct sandbox_step *step,
                           struct error *err)
{
    for (size_t i = 0; i < step->file_count; i++) {
        const struct sandbox_file *file = &step->files[i];
        if (!folders_clear_way(view->settings, file->path, S_IFREG))
            return error_system(err, errno, "mount %s", file->path);
        add(view, (struct view_item){VIEW_REPLACE_FILE, file->path, .content = file->content,
                                     .mode = 0555});
    }
    return ST_OK;
}
