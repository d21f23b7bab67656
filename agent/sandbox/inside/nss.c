/* Tells the C library who `agent` is, so that no honest program has to open /etc/passwd.
 *
 * It stands in for glibc's own `compat` module, because the loader finds that one with no help from
 * a variable that a step might clear. In a container, where a file can be added to /usr/lib, it is
 * the module `nightlog`. */
#include "sandbox/sandbox.h"

#include <grp.h>
#include <nss.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

NSS_DECLARE_MODULE_FUNCTIONS(compat)

#define OVERFLOW_ID 65534 /* What the kernel shows for the host's other users. */

static char *no_members[] = {NULL};

static struct passwd users[] = {
    {SANDBOX_USER, "x", 0, 0, "", SANDBOX_HOME, "/bin/sh"},
    {"root", "x", 0, 0, "", "/root", "/bin/sh"},
    {"nobody", "x", OVERFLOW_ID, OVERFLOW_ID, "", "/nonexistent", "/bin/false"},
};

__attribute__((constructor)) static void learn_own_ids(void)
{
    users[0].pw_uid = getuid();
    users[0].pw_gid = getgid();
}

/* Each user has a group of the same name. */
static const struct passwd *find(const char *name, unsigned id, bool is_group)
{
    for (size_t i = 0; i < COUNT_OF(users); i++)
        if (name ? strcmp(users[i].pw_name, name) == 0
                 : (is_group ? users[i].pw_gid : users[i].pw_uid) == id)
            return &users[i];
    return NULL;
}

static enum nss_status as_user(const struct passwd *user, struct passwd *out)
{
    if (!user)
        return NSS_STATUS_NOTFOUND;
    *out = *user;
    return NSS_STATUS_SUCCESS;
}

static enum nss_status as_group(const struct passwd *user, struct group *out)
{
    if (!user)
        return NSS_STATUS_NOTFOUND;
    *out = (struct group){user->pw_name, user->pw_passwd, user->pw_gid, no_members};
    return NSS_STATUS_SUCCESS;
}

/* The answers are constants, so the caller's buffer is not needed. */
#define UNUSED __attribute__((unused))
#define UNUSED_BUFFER UNUSED char *buffer, UNUSED size_t size, UNUSED int *error

enum nss_status _nss_compat_getpwnam_r(const char *name, struct passwd *out, UNUSED_BUFFER)
{
    return as_user(find(name, 0, false), out);
}

enum nss_status _nss_compat_getpwuid_r(uid_t id, struct passwd *out, UNUSED_BUFFER)
{
    return as_user(find(NULL, id, false), out);
}

enum nss_status _nss_compat_getgrnam_r(const char *name, struct group *out, UNUSED_BUFFER)
{
    return as_group(find(name, 0, true), out);
}

enum nss_status _nss_compat_getgrgid_r(gid_t id, struct group *out, UNUSED_BUFFER)
{
    return as_group(find(NULL, id, true), out);
}

#define ALIAS(name) nss_##name _nss_nightlog_##name __attribute__((alias("_nss_compat_" #name)))
ALIAS(getpwnam_r);
ALIAS(getpwuid_r);
ALIAS(getgrnam_r);
ALIAS(getgrgid_r);
