#include "core/trust.h"

#include <string.h>

void trust_free(struct trust *trust)
{
    policy_free(trust->policy);
    buffer_free(&trust->since.text);
}

enum status trust_check_genesis(const struct trust *trust, const struct admin *admin,
                                struct error *err)
{
    const struct public_key *genesis = admin_genesis_key(admin);
    if (genesis == NULL)
        return error_set(err, ST_INVALID, "the log has no genesis");
    if (trust->has_root && memcmp(genesis->bytes, trust->root.bytes, KEY_BYTES) != 0)
        return error_set(err, ST_INVALID, "the log was begun by the key %s, not by that of --root",
                         vkey_text(genesis).text);
    return ST_OK;
}

enum status checkpoints_same_log(const struct verified_checkpoint *a,
                                 const struct verified_checkpoint *b, struct error *err)
{
    if (bytes_equal(a->checkpoint.origin, b->checkpoint.origin))
        return ST_OK;
    return error_set(err, ST_INVALID, "the checkpoints have two origins, \"%.*s\" and \"%.*s\"",
                     BYTES_ARG(a->checkpoint.origin), BYTES_ARG(b->checkpoint.origin));
}
