/* The bubblewrap back end, and with it what a step sees. It needs bubblewrap 0.8. */
#include "sandbox/backend.h"

#include "sandbox/inside/protocol.h"
#include "sandbox/observe/credentials.h"
#include "sandbox/observe/dns.h"
#include "sandbox/payload.h"
#include "workspace/path.h"
#include "workspace/workspace.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ADD(command, ...) add_all(command, (const char *const[]){__VA_ARGS__, NULL})

/* What programs need of the host. Nothing here holds a secret or names a user. */
#define SYSTEM_PATTERN                                                                             \
    "{/usr,/bin,/sbin,/lib,/lib32,/lib64,/libx32,"                                                 \
    "/etc/{alternatives,ld.so.cache,localtime,os-release,debian_version,protocols,services,"       \
    "mime.types,fonts,ssl/certs,ssl/openssl.cnf,pki/tls/certs,pki/ca-trust/extracted,"             \
    "crypto-policies,java*,maven/m2.conf,maven/logging}}"
#define NSS_PATTERN "{/usr,}/{lib/*-linux-gnu*,lib64,lib}/libnss_compat.so.2"

static const struct {
    const char *path;
    const char *mode;
    const char *content;
} generated_files[] = {
    {"/etc/passwd", "0000", ""},
    {"/etc/shadow", "0000", ""},
    {"/etc/nsswitch.conf", "0644",
     "passwd: compat\ngroup: compat\nshadow: compat\nhosts: files dns\n"},
    {"/etc/hosts", "0644",
     "127.0.0.1 localhost " SANDBOX_HOSTNAME "\n::1 localhost ip6-localhost " SANDBOX_HOSTNAME
     "\n"},
    {"/etc/host.conf", "0644", "multi on\n"},
    {"/etc/resolv.conf", "0644", "nameserver " DNS_SERVER "\noptions attempts:1 timeout:1\n"},
};

struct bwrap {
    const struct settings *settings;
    char program[PATH_MAX];
    glob_t system;
    struct strings nss_modules; /* The host's files that ours covers. */
};

static void add_all(struct command *command, const char *const *arguments)
{
    for (; *arguments; arguments++)
        strings_add(&command->argv, *arguments);
}

static void add_data(struct command *command, const char *option, const char *mode,
                     struct bytes data, const char *path)
{
    ADD(command, "--perms", mode, option);
    strings_printf(&command->argv, "%d", command_pass_data(command, data));
    ADD(command, path);
}

static void add_bind(struct command *command, const char *option, const char *source,
                     const char *path)
{
    ADD(command, option);
    command_reach(command, source);
    ADD(command, path);
}

static void add_system(const struct bwrap *bwrap, struct command *command)
{
    for (size_t i = 0; i < bwrap->system.gl_pathc; i++) {
        const char *path = bwrap->system.gl_pathv[i];
        char real[PATH_MAX];
        if (!realpath(path, real))
            continue;
        /* A link at the top is made relative, so that bubblewrap can mount through it. */
        if (strcmp(path, real) != 0 && path_below(real, "/usr"))
            ADD(command, "--symlink", real + (strrchr(path, '/') == path), path);
        else
            ADD(command, "--ro-bind", real, path);
    }
    for (size_t i = 0; i < COUNT_OF(generated_files); i++)
        add_data(command, "--file", generated_files[i].mode, bytes_str(generated_files[i].content),
                 generated_files[i].path);
    add_data(command, "--file", "0555", payload_init(), INIT_PATH);
    ADD(command, "--proc", "/proc", "--dev", "/dev", "--symlink", "../tmp", "/var/tmp");
    for (size_t i = 0; i < SCRATCH_FOLDER_COUNT; i++) {
        ADD(command, "--size");
        strings_printf(&command->argv, "%" PRIu64, settings_scratch_bytes(bwrap->settings));
        ADD(command, "--tmpfs", scratch_folders[i]);
    }
}

/* Shortens path to its first folder below `top` that steps cannot enter, if there is one:
 * bubblewrap could not mount anything beyond it. */
static void stop_at_closed_folder(char *path, const char *top)
{
    for (char *end = path + strlen(top); geteuid() == 0 && (end = strchr(end + 1, '/'));) {
        struct stat info;
        *end = '\0';
        if (stat(path, &info) == 0 && !(info.st_mode & S_IXOTH))
            return;
        *end = '/';
    }
}

/* The real paths of what is hidden and exists now, and of the invoking user's credentials. */
static void list_secrets(const struct settings *settings, struct strings *out)
{
    struct strings names = {0};
    for (size_t i = 0; i < settings->hidden.count; i++)
        strings_add(&names, settings->hidden.items[i]);
    if (settings->user_home[0] && settings->mounts.count > 0)
        credentials_list(settings->user_home, &names);
    char real[PATH_MAX];
    for (size_t i = 0; i < names.count; i++)
        if (realpath(names.items[i], real))
            strings_add(out, real);
    out->failed |= names.failed;
    strings_free(&names);
}

/* Covers the secrets inside the host's folder `source`, which the step sees as `shown`. */
static void add_covers(const struct strings *secrets, struct command *command, const char *source,
                       const char *shown)
{
    struct strings inside = {0};
    for (size_t i = 0; i < secrets->count; i++) {
        const char *rest = path_below(secrets->items[i], source);
        if (!rest || !*rest)
            continue;
        char real[PATH_MAX];
        snprintf(real, sizeof real, "%s", secrets->items[i]);
        stop_at_closed_folder(real, source);
        strings_add(&inside, real);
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
        if (S_ISDIR(info.st_mode))
            ADD(command, "--perms", "0000", "--tmpfs", path, "--remount-ro", path);
        else
            add_data(command, "--ro-bind-data", "0000", bytes_str(""), path);
    }
    command->argv.failed |= inside.failed || secrets->failed;
    strings_free(&inside);
}

static bool in_system(const struct bwrap *bwrap, const char *path)
{
    for (size_t i = 0; i < bwrap->system.gl_pathc; i++)
        if (path_below(path, bwrap->system.gl_pathv[i]))
            return true;
    return false;
}

/* Whether the system or another mount shows this one already. */
static bool is_redundant(const struct bwrap *bwrap, size_t index)
{
    const struct settings *settings = bwrap->settings;
    const char *path = settings->mounts.items[index];
    for (size_t i = 0; i < settings->mounts.count; i++) {
        const char *rest = path_below(path, settings->mounts.items[i]);
        if (rest && (*rest || i < index))
            return true;
    }
    return in_system(bwrap, path);
}

static void add_mounts(const struct bwrap *bwrap, struct command *command)
{
    const struct settings *settings = bwrap->settings;
    struct strings secrets = {0};
    list_secrets(settings, &secrets);
    for (size_t i = 0; i < bwrap->system.gl_pathc; i++)
        add_covers(&secrets, command, bwrap->system.gl_pathv[i], bwrap->system.gl_pathv[i]);
    for (size_t i = 0; i < settings->mounts.count; i++) {
        const char *source = settings->mount_sources.items[i];
        const char *path = settings->mounts.items[i];
        if (!is_redundant(bwrap, i)) {
            add_bind(command, "--ro-bind", source, path);
            add_covers(&secrets, command, source, path);
        } else if (!in_system(bwrap, source) && strcmp(source, path) != 0) {
            /* The name is a link that is visible already, and needs somewhere to lead. */
            add_bind(command, "--ro-bind", source, source);
            add_covers(&secrets, command, source, source);
        }
    }
    strings_free(&secrets);
    for (size_t i = 0; i < bwrap->nss_modules.count; i++)
        add_data(command, "--ro-bind-data", "0444", payload_nss(), bwrap->nss_modules.items[i]);
}

/* The copy also answers to the original's path, which virtualenvs and build trees remember. */
static void add_workspace(const struct bwrap *bwrap, struct command *command)
{
    const struct settings *settings = bwrap->settings;
    const char *copy = workspace_path(settings->workspace);
    const char *original = workspace_source(settings->workspace);
    add_bind(command, "--bind", copy, SANDBOX_WORKSPACE);

    bool taken = settings_is_reserved(original);
    for (size_t i = 0; i < bwrap->system.gl_pathc; i++)
        taken |= path_below(bwrap->system.gl_pathv[i], original) != NULL;
    for (size_t i = 0; i < settings->mounts.count; i++)
        taken |= path_overlaps(original, settings->mounts.items[i]) ||
                 path_overlaps(original, settings->mount_sources.items[i]);
    if (taken)
        return;
    if (!in_system(bwrap, original)) {
        ADD(command, "--symlink", SANDBOX_WORKSPACE, original);
        return;
    }
    /* As with /usr/src/app: the original would show, with what was left out of the copy. */
    char reachable[PATH_MAX];
    snprintf(reachable, sizeof reachable, "%s", original);
    stop_at_closed_folder(reachable, "");
    if (strcmp(reachable, original) == 0)
        add_bind(command, "--ro-bind", copy, original);
}

static enum status bwrap_prepare(void *state, const struct sandbox_step *step,
                                 struct command *command, struct error *err)
{
    const struct bwrap *bwrap = state;
    const struct workspace *workspace = bwrap->settings->workspace;
    char id[16];
    snprintf(id, sizeof id, "%d", AGENT_ID);
    ADD(command, bwrap->program, "--unshare-all", "--unshare-user", "--disable-userns",
        "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL", "--uid", id,
        "--gid", id, "--hostname", SANDBOX_HOSTNAME);
    add_system(bwrap, command);
    add_mounts(bwrap, command);
    if (workspace)
        add_workspace(bwrap, command);
    if (step->script.ptr)
        add_data(command, "--file", "0644", step->script, SANDBOX_SCRIPT);
    for (size_t i = 0; i < step->file_count; i++)
        add_data(command, "--ro-bind-data", "0555", step->files[i].content, step->files[i].path);
    ADD(command, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir",
        workspace ? SANDBOX_WORKSPACE : "/tmp", INIT_PATH);

    /* An earlier step may have locked the folder, and no later one could start to unlock it. */
    struct stat info;
    if (workspace && stat(workspace_path(workspace), &info) == 0 && !(info.st_mode & S_IXUSR))
        chmod(workspace_path(workspace), (info.st_mode & ACCESSPERMS) | S_IRWXU);
    return command->argv.failed ? error_no_memory(err) : ST_OK;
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
            return "user namespaces are blocked. On Ubuntu, give bwrap an AppArmor profile with "
                   "`userns,` or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`; "
                   "elsewhere, `sudo sysctl user.max_user_namespaces=15000 "
                   "kernel.unprivileged_userns_clone=1`; in a container, add --security-opt "
                   "seccomp=unconfined --security-opt systempaths=unconfined";
    return NULL;
}

/* Relative entries of PATH are passed over: the working folder may be the untrusted workspace. */
static bool find_in(const char *search, char program[PATH_MAX])
{
    while (search && *search) {
        int len = (int)strcspn(search, ":");
        snprintf(program, PATH_MAX, "%.*s/bwrap", len, search);
        if (search[0] == '/' && access(program, X_OK) == 0)
            return true;
        search += len + (search[len] == ':');
    }
    return false;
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
    globfree(&bwrap->system);
    strings_free(&bwrap->nss_modules);
    free(bwrap);
}

static enum status bwrap_open(const struct settings *settings, const char *program, void **state,
                              struct error *err)
{
    struct bwrap *bwrap = *state = calloc(1, sizeof *bwrap);
    if (!bwrap)
        return error_no_memory(err);
    bwrap->settings = settings;
    if (program ? !realpath(program, bwrap->program)
                : !find_in("/usr/bin:/usr/local/bin", bwrap->program) &&
                      !find_in(getenv("PATH"), bwrap->program))
        return error_set(err, ST_NOT_FOUND,
                         "%s not found, and nothing runs without it: install bubblewrap "
                         "(sudo apt-get install bubblewrap)",
                         program ? program : "bwrap");
    find_nss_modules(&bwrap->nss_modules);
    if (glob(SYSTEM_PATTERN, GLOB_BRACE, NULL, &bwrap->system) != 0 || bwrap->nss_modules.failed)
        return error_set(err, ST_IO, "cannot list the system's folders");
    return ST_OK;
}

const struct backend bwrap_backend = {"bwrap", bwrap_open, bwrap_prepare, bwrap_advise,
                                      bwrap_close};
