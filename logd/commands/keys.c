/* nightlog-logd grant, revoke and root */
#include "commands/commands.h"
#include "commands/remote.h"
#include "core/names.h"

#include <sodium.h>

/* Admission takes any 32 bytes, and a root that cannot sign would end the admin run for good. */
static enum status read_key(struct bytes vkey, struct public_key *out, struct error *err)
{
    enum status st = vkey_parse(vkey, KEY_ED25519, out, err);
    if (st == ST_OK && !crypto_core_ed25519_is_valid_point(out->bytes))
        return error_set(err, ST_MALFORMED, "no private key belongs to it");
    return st;
}

static int append_key_commit(const struct options *options, const char *kind, const char *field)
{
    struct bytes vkey = bytes_trim(bytes_str(options_arguments(options, NULL)[0]));
    struct public_key key;
    struct remote remote;
    struct error err;
    if (read_key(vkey, &key, &err) != ST_OK) {
        error_prefix(&err, "VKEY");
        return command_exit(ST_USAGE, &err);
    }
    struct admin_commit admin = admin_commit_for_key(kind, field, &key);
    enum status st = remote_open(options, &remote, &err);
    if (st == ST_OK)
        st = remote_append(&remote, &admin, &err);
    remote_close(&remote);
    buffer_free(&admin.body);
    return command_exit(st, &err);
}

static int run_grant(const struct options *options)
{
    return append_key_commit(options, ADMIN_KIND_GRANT, ADMIN_FIELD_KEY);
}

static int run_revoke(const struct options *options)
{
    return append_key_commit(options, ADMIN_KIND_REVOKE, ADMIN_FIELD_KEY);
}

static int run_root(const struct options *options)
{
    return append_key_commit(options, ADMIN_KIND_ROOT, ADMIN_FIELD_ROOT);
}

#define KEY_COMMAND(command_name, what)                                                            \
    const struct command command_name##_command = {                                                \
        .name = #command_name,                                                                     \
        .usage = "VKEY [--log URL --policy FILE --root-key FILE]",                                 \
        .summary = (what),                                                                         \
        .details = "Prints the ID of the admin commit. With no --log, acts on the embedded log.",  \
        .example = "nightlog-logd " #command_name " \"$(cat key.vkey)\" --log "                    \
                   "http://127.0.0.1:6962 --policy log/policy --root-key log.root-key",            \
        .syntax.lists = {log_client_options, remote_options},                                      \
        .min_arguments = 1,                                                                        \
        .max_arguments = 1,                                                                        \
        .run = run_##command_name,                                                                 \
    }

KEY_COMMAND(grant, "Let a key write");
KEY_COMMAND(revoke, "Stop a key from writing, for good");
KEY_COMMAND(root, "Make another key the root key");
