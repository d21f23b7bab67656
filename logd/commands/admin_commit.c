#include "commands/admin_commit.h"

#include "base/clock.h"
#include "base/fields.h"
#include "base/signer.h"

struct admin_commit admin_commit_for_key(const char *kind, const char *field,
                                         const struct public_key *key)
{
    struct admin_commit admin = {.kind = kind};
    struct fields fields = {0};
    fields_str(&fields, field, vkey_text(key).text);
    fields_finish(&fields, &admin.body);
    return admin;
}

enum status admin_commit_sign(const struct admin_commit *admin, const char *origin,
                              const struct signer *root, bool first, struct run_head *head,
                              struct buffer *out, struct error *err)
{
    struct hash parent = head->id;
    struct commit_draft draft = {
        .origin = bytes_str(origin),
        .run = bytes_str(ADMIN_RUN),
        .kind = bytes_str(admin->kind),
        .seq = first ? 0 : head->seq + 1,
        .time_ms = clock_unix_ms(),
        .parents = &parent,
        .parent_count = first ? 0 : 1,
        .body = buffer_view(&admin->body),
    };
    head->seq = draft.seq;
    enum status st = buffer_check(&admin->body, err);
    return st == ST_OK ? commit_sign(&draft, root, out, &head->id, err) : st;
}
