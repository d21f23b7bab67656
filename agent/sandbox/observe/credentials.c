#include "sandbox/observe/credentials.h"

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

const char *credential_kind(const struct settings *settings, const char *path)
{
    for (size_t i = 0; i < settings->hidden.count; i++)
        if (path_below(path, settings->hidden.items[i]) &&
            !settings_is_reserved(settings->hidden.items[i]))
            return "the agent's own state";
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

void credentials_list(const char *home, struct strings *out)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        strings_printf(out, "%s%s", home, keys[i]);
    for (size_t i = 0; i < COUNT_OF(logins); i++)
        strings_printf(out, "%s%s", home, logins[i]);
}
