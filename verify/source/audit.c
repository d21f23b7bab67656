#include "source/audit.h"

#include "source/remote.h"

enum status audit_begin(struct audit *audit, struct bytes origin, struct error *err)
{
    buffer_append(&audit->origin, origin);
    enum status st = buffer_check(&audit->origin, err);
    if (st != ST_OK || audit->tree_only)
        return st;
    return replay_start(&audit->replay, buffer_view(&audit->origin), audit->pool, err);
}

enum status audit_since(const struct audit *audit, struct tile_store store, struct error *err)
{
    const struct verified_checkpoint *since = &audit->trust->since.verified;
    const struct verified_checkpoint *under = &audit->under.verified;
    if (!audit->trust->has_since)
        return ST_OK;
    enum status st = checkpoints_same_log(since, under, err);
    if (st == ST_OK)
        st = tiles_check_consistent(store, &since->checkpoint.tree, &under->checkpoint.tree, err);
    return remote_promised(st, err) == ST_OK ? ST_OK : error_wrap(err, "--since");
}
