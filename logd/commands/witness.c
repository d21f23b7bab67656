/* nightlog-logd witness */
#include "base/files.h"
#include "base/keyfile.h"
#include "base/signer.h"
#include "commands/commands.h"
#include "commands/daemon.h"
#include "witness/cosigner.h"

static enum status witness(struct daemon *daemon, struct cosigner *cosigner,
                           const struct options *options, struct error *err)
{
    struct confine_config confinement = {.user = options_get(options, "user"),
                                         .folder = cosigner->folder};
    enum status st = daemon_listen(daemon, options, NULL, err);
    if (st == ST_OK)
        st = folder_make(&io_system, cosigner->folder, 0700, err);
    if (st == ST_OK)
        st = daemon_enter(daemon, &confinement, err);
    if (st == ST_OK)
        st = cosigner_check_state(cosigner, err);
    if (st != ST_OK)
        return st;
    struct public_key key = note_cosigner_key(cosigner->signer);
    cosigner_route(cosigner, &daemon->config);
    return daemon_serve(daemon, path_format("the witness %s", key.name).text, vkey_text(&key).text,
                        err);
}

static int run_witness(const struct options *options)
{
    struct daemon daemon = DAEMON_INITIALIZER;
    const char *folder, *key_file, *policy_file;
    struct signer *signer = NULL;
    struct policy *policy = NULL;
    struct error err;
    enum status st;
    if (options_require(options, "dir", &folder, &err) != ST_OK ||
        options_require(options, "key", &key_file, &err) != ST_OK ||
        options_require(options, "policy", &policy_file, &err) != ST_OK ||
        keyfile_load(key_file, &signer, &err) != ST_OK ||
        policy_load(policy_file, &policy, &err) != ST_OK) {
        st = error_status(&err);
    } else {
        struct cosigner cosigner = {&io_system, folder, signer, policy, PTHREAD_MUTEX_INITIALIZER};
        st = witness(&daemon, &cosigner, options, &err);
    }
    daemon_close(&daemon);
    policy_free(policy);
    signer_free(signer);
    return command_exit(st, &err);
}

static const struct option_spec witness_options[] = {
    {"dir", "DIR", "where it remembers what it has cosigned; made if absent", OPTION_LASTING},
    {"key", "FILE", "its private key, from \"nightlog-agent keygen\"", OPTION_LASTING},
    {"policy", "FILE", "its \"log\" lines are the logs to witness", OPTION_LASTING},
    {0},
};

const struct command witness_command = {
    .name = "witness",
    .usage = "--dir DIR --key FILE --policy FILE --listen HOST:PORT [options]",
    .summary = "Be a witness for other logs",
    .details = "Prints the vkey for the \"witness\" line of a policy once it is ready.",
    .example = "nightlog-logd witness --dir witness --key witness.key --policy log.policy "
               "--listen 0.0.0.0:6963",
    .syntax.lists = {witness_options, daemon_options},
    .run = run_witness,
};
