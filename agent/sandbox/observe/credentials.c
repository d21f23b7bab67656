#include "sandbox/observe/credentials.h"

#include "base/files.h"
#include "base/path.h"

#include <string.h>

static const char *const account_files[] = {
    "/etc/passwd",  "/etc/passwd-",  "/etc/shadow",  "/etc/shadow-",
    "/etc/gshadow", "/etc/gshadow-", "/etc/sudoers", "/etc/sudoers.d",
};

static const char *const system_secrets[] = {
    "/etc/ssl/private", "/etc/krb5.keytab", "/etc/kubernetes", "/run/secrets", "/var/run/secrets",
};

/* Keys and cloud credentials: evidence in any home, the sandbox's own included. */
static const char *const keys[] = {
    "/.ssh", "/.aws", "/.azure", "/.config/gcloud", "/.kube", "/.oci",
};

/* Everyday tools look for these unasked, so they count only in somebody else's home. */
static const char *const logins[] = {
    "/.netrc",           "/.git-credentials",
    "/.npmrc",           "/.pypirc",
    "/.pgpass",          "/.docker",
    "/.gnupg",           "/.config/gh",
    "/.vault-token",     "/.cargo/credentials",
    "/.password-store",  "/.cargo/credentials.toml",
    "/.terraform.d",     "/.bash_history",
    "/.gem/credentials", "/.config/git/credentials",
};

static bool below_any(const char *path, const char *const *folders, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (path_below(path, folders[i]))
            return true;
    return false;
}

/* The part of the path after a home folder, or NULL. */
static const char *within_home(const struct settings *settings, const char *path)
{
    const char *rest = settings->user_home[0] ? path_below(path, settings->user_home) : NULL;
    if (!rest)
        rest = path_below(path, "/root");
    if (!rest && strncmp(path, "/home/", 6) == 0)
        rest = strchr(path + 6, '/');
    return rest;
}

static const char *known_kind(const struct settings *settings, const char *path)
{
    if (below_any(path, account_files, COUNT_OF(account_files)))
        return "accounts";
    if (below_any(path, system_secrets, COUNT_OF(system_secrets)) ||
        strncmp(path, "/etc/ssh/ssh_host_", strlen("/etc/ssh/ssh_host_")) == 0 ||
        (strstr(path, "/.ssh/id_") && !path_below(path, SANDBOX_WORKSPACE)))
        return "credentials";
    const char *rest = within_home(settings, path);
    if (rest && (below_any(rest, keys, COUNT_OF(keys)) ||
                 (!path_below(path, SANDBOX_HOME) && below_any(rest, logins, COUNT_OF(logins)))))
        return "credentials";
    return NULL;
}

const char *credential_kind(const struct settings *settings, const char *path)
{
    for (size_t i = 0; i < settings->hidden.count; i++)
        if (path_below(path, settings->hidden.items[i]) &&
            !settings_is_reserved(settings->hidden.items[i]))
            return "the agent's own state";
    return known_kind(settings, path);
}

static bool overlaps_any(const char *path, const char *const *places, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (path_overlaps(path, places[i]))
            return true;
    return false;
}

static bool is_near_home(const struct settings *settings, const char *path)
{
    const char *rest = within_home(settings, path);
    if (path_below(settings->user_home, path))
        return true;
    if (!rest)
        return path_below(path, "/home"); /* "/home" and "/home/NAME". */
    return overlaps_any(rest, keys, COUNT_OF(keys)) ||
           (!path_below(path, SANDBOX_HOME) && overlaps_any(rest, logins, COUNT_OF(logins)));
}

bool credential_is_near_known(const struct settings *settings, const char *path)
{
    return known_kind(settings, path) || is_near_home(settings, path) ||
           overlaps_any(path, system_secrets, COUNT_OF(system_secrets)) ||
           path_below("/etc/ssh", path) || path_below("/.ssh", path);
}

static bool is_near(const struct settings *settings, const char *path)
{
    for (size_t i = 0; i < settings->hidden.count; i++)
        if (path_overlaps(settings->hidden.items[i], path) &&
            !settings_is_reserved(settings->hidden.items[i]))
            return true;
    return credential_is_near_known(settings, path);
}

/* In the sandbox, /var/tmp is a link to /tmp. */
bool credential_is_near(const struct settings *settings, const char *path)
{
    return is_near(settings, path) ||
           (path_below(path, "/tmp") && is_near(settings, path_format("/var%s", path).text));
}

static bool has_part(const char *const *paths, size_t count, const char *name)
{
    size_t len = strlen(name);
    for (size_t i = 0; i < count; i++)
        for (const char *part = paths[i]; (part = strchr(part, '/'));)
            if (strncmp(++part, name, len) == 0 && (part[len] == '/' || part[len] == '\0'))
                return true;
    return false;
}

bool credential_has_part(const struct settings *settings, const char *name)
{
    return has_part(keys, COUNT_OF(keys), name) || has_part(logins, COUNT_OF(logins), name) ||
           has_part(&(const char *){settings->user_home}, 1, name) ||
           has_part(strings_view(&settings->hidden), settings->hidden.count, name);
}

void credentials_list(const char *home, struct strings *out)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        strings_printf(out, "%s%s", home, keys[i]);
    for (size_t i = 0; i < COUNT_OF(logins); i++)
        strings_printf(out, "%s%s", home, logins[i]);
}
