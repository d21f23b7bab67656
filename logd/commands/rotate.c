/* nightlog-logd rotate */
#include "base/keyfile.h"
#include "base/signer.h"
#include "commands/commands.h"
#include "commands/folder.h"
#include "witness/rollback.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static enum status add_to_policy(const char *folder, const struct public_key *key,
                                 struct error *err)
{
    struct path path = path_join(folder, FOLDER_POLICY);
    struct buffer old = {0}, new = {0};
    struct vkey_text vkey = vkey_text(key);
    enum status st = file_read_text(path.text, POLICY_MAX_BYTES, &old, err);
    if (strstr(buffer_str(&old), vkey.text) == NULL)
        buffer_printf(&new, "log %s\n", vkey.text);
    buffer_append(&new, buffer_view(&old));
    if (st == ST_OK)
        st = buffer_check(&new, err);
    if (st == ST_OK)
        st = file_replace(&io_system, path.text, buffer_view(&new), 0644, err);
    if (st == ST_OK)
        fputs(buffer_str(&new), stdout);
    buffer_free(&old);
    buffer_free(&new);
    return st;
}

/* Opening the log with both keys signs its tree with both. */
static enum status sign_with_both(const char *folder, const struct folder_keys *keys,
                                  struct error *err)
{
    struct log_config config = folder_log_config(folder, keys);
    struct log *log;
    enum status st = log_open(&config, &log, err);
    if (st == ST_OK) {
        rollback_check_folder(log, &config);
        st = log_resume(log, err);
    }
    if (st == ST_OK)
        st = log_flush(log, err);
    log_close(log);
    return st;
}

static enum status begin(const char *folder, struct folder_keys *keys, const char *key_file,
                         struct error *err)
{
    const struct public_key *current = signer_public(keys->current);
    if (keys->next != NULL)
        return error_set(err, ST_CONFLICT, "a rotation is under way; --finish ends it");
    enum status st = key_obtain(key_file, current->name, &keys->next, err);
    if (st == ST_OK && key_same(signer_public(keys->next), current))
        st = error_set(err, ST_USAGE, "--key %s is the key that the log has now", key_file);
    if (st == ST_OK)
        st = add_to_policy(folder, signer_public(keys->next), err);
    if (st == ST_OK)
        st = keyfile_save(&io_system, path_join(folder, FOLDER_NEXT_KEY).text, keys->next, err);
    if (st == ST_OK)
        program_say("the log now signs with both keys; give everyone the new policy, then run "
                    "rotate --finish");
    return st;
}

static enum status finish(const char *folder, const struct folder_keys *keys, struct error *err)
{
    if (keys->next == NULL)
        return error_set(err, ST_CONFLICT, "no rotation is under way in %s", folder);
    enum status st = sign_with_both(folder, keys, err);
    if (st != ST_OK)
        return st;
    int code = io_system.rename(NULL, path_join(folder, FOLDER_NEXT_KEY).text,
                                path_join(folder, FOLDER_KEY).text, true);
    if (code == 0)
        code = io_system.sync_folder(NULL, folder);
    if (code != 0)
        return error_system(err, code, "replace %s/" FOLDER_KEY, folder);
    program_say("the old key is gone; the log signs with %s alone",
                vkey_text(signer_public(keys->next)).text);
    return ST_OK;
}

static int run_rotate(const struct options *options)
{
    const char *folder, *key_file = options_get(options, "key");
    bool finishing = options_switch(options, "finish");
    struct folder_keys keys = {0};
    struct error err;
    int lock = -1;
    enum status st = options_require(options, "dir", &folder, &err);
    if (st == ST_OK && finishing && key_file != NULL)
        st = error_set(&err, ST_USAGE, "--key and --finish exclude each other");
    if (st == ST_OK)
        st = folder_keys_load(folder, &keys, &err);
    if (st == ST_OK)
        st = folder_lock(folder, &lock, &err);
    if (st == ST_OK)
        st = finishing ? finish(folder, &keys, &err) : begin(folder, &keys, key_file, &err);
    if (lock >= 0)
        close(lock);
    folder_keys_free(&keys);
    return command_exit(st, &err);
}

static const struct option_spec rotate_options[] = {
    {"dir", "DIR", "the data folder, whose daemon must be stopped", OPTION_LASTING},
    {"key", "FILE", "the new key: ours, OpenSSH or PKCS#8 (default: a new one)", 0},
    {"finish", NULL, "delete the old key", 0},
    {0},
};

const struct command rotate_command = {
    .name = "rotate",
    .usage = "--dir DIR [--key FILE | --finish]",
    .summary = "Replace the log's key",
    .details = "Without --finish, adds a second key that signs beside the first, and prints the "
               "new policy.",
    .example = "nightlog-logd rotate --dir log",
    .syntax.lists = {rotate_options},
    .run = run_rotate,
};
