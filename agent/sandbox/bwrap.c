/* The bubblewrap back end. It needs bubblewrap 0.8. */
#include "sandbox/backend.h"

#include "base/path.h"
#include "sandbox/folders.h"
#include "sandbox/inside/protocol.h"
#include "sandbox/observe/decoy.h"
#include "sandbox/payload.h"
#include "sandbox/view.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* What programs need of the host. Nothing here holds a secret or names a user. */
#define SYSTEM_PATTERN                                                                             \
    "{/usr,/bin,/sbin,/lib,/lib32,/lib64,/libx32,"                                                 \
    "/etc/{alternatives,ld.so.cache,localtime,os-release,debian_version,protocols,services,"       \
    "mime.types,fonts,ssl/certs,ssl/openssl.cnf,pki/tls/certs,pki/ca-trust/extracted,"             \
    "pki/java,crypto-policies,java*,maven/m2.conf,maven/logging}}"
#define NSS_PATTERN "{/usr,}/{lib/*-linux-gnu*,lib64,lib}/libnss_compat.so.2"

struct bwrap {
    const struct settings *settings;
    char program[PATH_MAX];
    struct strings system;
    struct strings nss_modules; /* The host's files that ours covers. */
};

static void add_data(struct command *command, const char *option, mode_t mode, struct bytes data,
                     const char *path)
{
    COMMAND_ADD(command, "--perms");
    strings_printf(&command->argv, "%04o", mode);
    COMMAND_ADD(command, option);
    strings_printf(&command->argv, "%d", command_pass_data(command, data));
    COMMAND_ADD(command, path);
}

static void add_bind(struct command *command, const char *option, const char *source,
                     const char *path)
{
    COMMAND_ADD(command, option);
    command_reach(command, source);
    COMMAND_ADD(command, path);
}

static void add_system(const struct bwrap *bwrap, struct command *command)
{
    for (size_t i = 0; i < bwrap->system.count; i++) {
        const char *path = bwrap->system.items[i];
        char real[PATH_MAX];
        if (!realpath(path, real))
            continue;
        /* A link at the top is made relative, so that bubblewrap can mount through it. */
        if (strcmp(path, real) != 0 && path_below(real, "/usr"))
            COMMAND_ADD(command, "--symlink", real + (strrchr(path, '/') == path), path);
        else
            COMMAND_ADD(command, "--ro-bind", real, path);
    }
    COMMAND_ADD(command, "--proc", "/proc", "--dev", "/dev", "--symlink", "../tmp", "/var/tmp");
    for (size_t i = 0; i < bwrap->nss_modules.count; i++)
        add_data(command, "--ro-bind-data", 0444, payload_nss(), bwrap->nss_modules.items[i]);
}

struct layout {
    const struct settings *settings;
    struct command *command;
};

/* The decoy keeps no content, so a file that would lie in it is mounted there. One that is mounted
 * shows as deleted in /proc, which will not do for a program. */
static bool can_be_written(const struct settings *settings, const char *path)
{
    return !settings->has_decoy || path_below(path, INIT_FOLDER) ||
           settings_is_writable(settings, path);
}

static void add_item(void *context, const struct view_item *item)
{
    const struct layout *layout = context;
    struct command *command = layout->command;
    if (layout->settings->has_decoy &&
        (item->kind == VIEW_COVER_FOLDER || item->kind == VIEW_COVER_FILE)) {
        COMMAND_ADD(command, "--ro-bind",
                    item->kind == VIEW_COVER_FILE ? STAGING_DECOY "/" DECOY_FILE
                                                  : STAGING_DECOY "/" DECOY_FOLDER,
                    item->path);
        return;
    }
    bool is_new = item->kind == VIEW_NEW_FILE && can_be_written(layout->settings, item->path);
    switch (item->kind) {
    case VIEW_SHOW:
    case VIEW_SHARE:
        add_bind(command, item->kind == VIEW_SHOW ? "--ro-bind" : "--bind", item->source,
                 item->path);
        break;
    case VIEW_OVERLAY:
        COMMAND_ADD(command, "--bind");
        command_overlay(command, item->source, item->own_folder);
        COMMAND_ADD(command, item->path);
        break;
    case VIEW_WATCHED:
        COMMAND_ADD(command, "--bind", staging_add_decoy_overlay(&command->staging, item->source),
                    item->path);
        break;
    case VIEW_LINK:
        COMMAND_ADD(command, "--symlink", item->source, item->path);
        break;
    case VIEW_IN_MEMORY:
        COMMAND_ADD(command, "--size");
        strings_printf(&command->argv, "%" PRIu64, settings_scratch_bytes(layout->settings));
        COMMAND_ADD(command, "--tmpfs", item->path);
        break;
    case VIEW_COVER_FOLDER:
        COMMAND_ADD(command, "--perms", "0000", "--tmpfs", item->path, "--remount-ro", item->path);
        break;
    default:
        add_data(command, is_new ? "--file" : "--ro-bind-data", item->mode, item->content,
                 item->path);
    }
}

/* The copy also answers to the original's path, which virtualenvs and build trees remember. */
static void add_original_path(const struct view *view, struct command *command)
{
    const struct settings *settings = view->settings;
    const char *original = settings->workspace_source;
    bool taken = settings_is_reserved(original);
    for (size_t i = 0; i < view->system->count; i++)
        taken |= path_below(view->system->items[i], original) != NULL;
    for (size_t i = 0; i < settings->mounts.count; i++)
        taken |= path_overlaps(original, settings->mounts.items[i]) ||
                 path_overlaps(original, settings->mount_sources.items[i]);
    if (taken)
        return;
    if (!view_in_system(view, original)) {
        if (!folders_clear_way(settings, original, S_IFLNK))
            command->failure = errno;
        COMMAND_ADD(command, "--symlink", SANDBOX_WORKSPACE, original);
        return;
    }
    /* As with /usr/src/app: the original would show, with what was left out of the copy. */
    char reachable[PATH_MAX];
    snprintf(reachable, sizeof reachable, "%s", original);
    view_stop_at_closed_folder(reachable, "");
    if (strcmp(reachable, original) == 0)
        add_bind(command, "--ro-bind", settings->workspace, original);
}

static enum status bwrap_prepare(void *state, const struct sandbox_step *step,
                                 struct command *command, struct error *err)
{
    const struct bwrap *bwrap = state;
    const struct settings *settings = bwrap->settings;
    char id[16];
    snprintf(id, sizeof id, "%d", AGENT_ID);
    COMMAND_ADD(command, bwrap->program, "--unshare-all", "--unshare-user", "--disable-userns",
                "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL", "--uid",
                id, "--gid", id, "--hostname", SANDBOX_HOSTNAME);
    if (settings->has_decoy)
        COMMAND_ADD(command, "--bind", (STAGING_DECOY "/" DECOY_ROOT), "/", "--tmpfs", INIT_FOLDER);
    add_system(bwrap, command);
    const struct view view = {settings, &bwrap->system, "compat", add_item,
                              &(struct layout){settings, command}};
    enum status st = view_build(&view, step, err);
    if (settings->workspace_source[0])
        add_original_path(&view, command);
    if (st == ST_OK)
        st = view_add_files(&view, step, err);
    if (settings->has_decoy)
        COMMAND_ADD(command, "--remount-ro", INIT_FOLDER);
    COMMAND_ADD(command, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir",
                settings->workspace[0] ? SANDBOX_WORKSPACE : "/tmp", INIT_PATH);
    return command->argv.failed ? error_no_memory(err) : st;
}

static const char *bwrap_advise(const char *output)
{
    static const struct {
        const char *symptom;
        const char *fix;
    } known[] = {
        {"Unknown option", "install bubblewrap 0.8 or later"},
        {"mount as root", "this root lacks CAP_SYS_ADMIN: run as an ordinary user"},
        {"leave root", "this root cannot change its user ID: run as an ordinary user"},
        {"mount proc", "in a container, add --security-opt systempaths=unconfined"},
    };
    static const char *const blocked[] = {"namespace", "uid map", "RTM_NEW", "make / slave"};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strstr(output, known[i].symptom))
            return known[i].fix;
    for (size_t i = 0; i < COUNT_OF(blocked); i++)
        if (strstr(output, blocked[i]))
            return "user namespaces are blocked. On Ubuntu, run `sudo make apparmor` in the "
                   "checkout, "
                   "or `sudo make install`, for an AppArmor profile that lasts (`sudo sysctl "
                   "kernel.apparmor_restrict_unprivileged_userns=0` lasts until the next boot); "
                   "elsewhere, `sudo sysctl user.max_user_namespaces=15000 "
                   "kernel.unprivileged_userns_clone=1`; in a container, add --security-opt "
                   "seccomp=unconfined --security-opt systempaths=unconfined";
    return NULL;
}

static void find_nss_modules(struct strings *modules)
{
    glob_t found = {0};
    glob(NSS_PATTERN, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char real[PATH_MAX];
        bool wanted = realpath(found.gl_pathv[i], real);
        for (size_t known = 0; wanted && known < modules->count; known++)
            wanted = strcmp(modules->items[known], real) != 0;
        if (wanted)
            strings_add(modules, real);
    }
    globfree(&found);
}

static void bwrap_close(void *state)
{
    struct bwrap *bwrap = state;
    if (!bwrap)
        return;
    strings_free(&bwrap->system);
    strings_free(&bwrap->nss_modules);
    free(bwrap);
}

static enum status bwrap_open(struct settings *settings, const struct sandbox_config *config,
                              void **state, struct error *err)
{
    if (config->image)
        return error_set(err, ST_USAGE, "--image needs --sandbox docker");
    struct bwrap *bwrap = *state = calloc(1, sizeof *bwrap);
    if (!bwrap)
        return error_no_memory(err);
    bwrap->settings = settings;
    if (!command_find("bwrap", config->program, bwrap->program))
        return error_set(err, ST_NOT_FOUND,
                         "%s not found, and nothing runs without it: install bubblewrap "
                         "(sudo apt-get install bubblewrap)",
                         config->program ? config->program : "bwrap");
    find_nss_modules(&bwrap->nss_modules);
    glob_t found = {0};
    bool listed = glob(SYSTEM_PATTERN, GLOB_BRACE, NULL, &found) == 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        strings_add(&bwrap->system, found.gl_pathv[i]);
    globfree(&found);
    if (!listed || bwrap->system.failed || bwrap->nss_modules.failed)
        return error_set(err, ST_IO, "cannot list the system's folders");
    return ST_OK;
}

const struct backend bwrap_backend = {
    .name = "bwrap",
    .open = bwrap_open,
    .prepare = bwrap_prepare,
    .advise = bwrap_advise,
    .close = bwrap_close,
};
