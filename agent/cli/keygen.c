#include "commands.h"

#include "base/keyfile.h"
#include "base/signer.h"

#include <stdio.h>

static const struct option_spec keygen_options[] = {
    {"name", "NAME", "the key's name, such as agent@example.org", 0},
    {"out", "FILE", "where to write the private key; never overwritten", 0},
    {"from", "KEYFILE", "convert this Ed25519 key (Nightlog, OpenSSH or PKCS#8) instead", 0},
    {0},
};

static int keygen(const struct options *options)
{
    const char *from = options_get(options, "from");
    const char *name;
    const char *out;
    struct signer *signer = NULL;
    struct error err;
    if (options_require(options, "name", &name, &err) ||
        options_require(options, "out", &out, &err))
        return program_fail(&err, EXIT_USAGE);
    enum status st = from != NULL ? keyfile_import(from, name, &signer, &err)
                                  : signer_create(bytes_str(name), NULL, &signer, &err);
    if (st == ST_OK)
        st = keyfile_save(&io_system, out, signer, &err);
    if (st == ST_OK)
        puts(vkey_text(signer_public(signer)).text);
    signer_free(signer);
    return st == ST_OK ? 0 : program_fail(&err, EXIT_USAGE);
}

const struct command keygen_command = {
    .name = "keygen",
    .usage = "--name NAME --out FILE [--from KEYFILE]",
    .summary = "Make a signing key, and print its public half.",
    .details = "Give what it prints to the log's operator, for `nightlog-logd grant`.",
    .example = "nightlog-agent keygen --name agent@example.org --out agent.key",
    .syntax.lists = {keygen_options},
    .run = keygen,
};
