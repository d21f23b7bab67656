#include "commands/order.h"

#include "base/clock.h"
#include "base/fields.h"
#include "base/signer.h"

struct order order_for_key(const char *kind, const char *field, const struct public_key *key)
{
    struct order order = {.kind = kind};
    struct fields fields = {0};
    fields_str(&fields, field, vkey_text(key).text);
    fields_finish(&fields, &order.body);
    return order;
}

enum status order_sign(const struct order *order, const char *origin, const struct signer *root,
                       bool first, struct run_head *head, struct buffer *out, struct error *err)
{
    struct hash parent = head->id;
    struct commit_draft draft = {
        .origin = bytes_str(origin),
        .run = bytes_str(ADMIN_RUN),
        .kind = bytes_str(order->kind),
        .seq = first ? 0 : head->seq + 1,
        .time_ms = clock_unix_ms(),
        .parents = &parent,
        .parent_count = first ? 0 : 1,
        .body = buffer_view(&order->body),
    };
    head->seq = draft.seq;
    enum status st = buffer_check(&order->body, err);
    return st == ST_OK ? commit_sign(&draft, root, out, &head->id, err) : st;
}
