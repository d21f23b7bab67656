/* Tells the C library who `agent` is, so that no honest program has to open /etc/passwd.
 *
 * It stands in for glibc's own `compat` module, because the loader finds that one with no help from
 * a variable that a step might clear. */
#include "sandbox/inside/protocol.h"
#include "sandbox/sandbox.h"

#include <grp.h>
#include <nss.h>
#include <pwd.h>
#include <string.h>

NSS_DECLARE_MODULE_FUNCTIONS(compat)

#define OVERFLOW_ID 65534 /* What the kernel shows for the host's other users. */

static char *no_members[] = {NULL};

static const struct passwd users[] = {
    {SANDBOX_USER, "x", AGENT_ID, AGENT_ID, "", SANDBOX_HOME, "/bin/sh"},
    {"root", "x", 0, 0, "", "/root", "/bin/sh"},
    {"nobody", "x", OVERFLOW_ID, OVERFLOW_ID, "", "/nonexistent", "/bin/false"},
};

/* Each user has a group of the same name and number. */
static const struct passwd *find(const char *name, unsigned id)
{
    for (size_t i = 0; i < COUNT_OF(users); i++)
        if (name ? strcmp(users[i].pw_name, name) == 0 : users[i].pw_uid == id)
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
    return as_user(find(name, 0), out);
}

enum nss_status _nss_compat_getpwuid_r(uid_t id, struct passwd *out, UNUSED_BUFFER)
{
    return as_user(find(NULL, id), out);
}

enum nss_status _nss_compat_getgrnam_r(const char *name, struct group *out, UNUSED_BUFFER)
{
    return as_group(find(name, 0), out);
}

enum nss_status _nss_compat_getgrgid_r(gid_t id, struct group *out, UNUSED_BUFFER)
{
    return as_group(find(NULL, id), out);
}
