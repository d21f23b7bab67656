/* The holder of the root key, giving orders to a log over HTTP. */
#ifndef NIGHTLOG_COMMANDS_REMOTE_H
#define NIGHTLOG_COMMANDS_REMOTE_H

#include "base/log_client.h"
#include "base/signer.h"
#include "commands/order.h"

/* --policy and --root-key. */
extern const struct option_spec remote_options[];

struct remote {
    struct log_client *client;
    struct policy *policy;
    struct signer *root;
};

/* With no --log, the embedded log of --home. Close *out in either case. */
MUST_CHECK enum status remote_open(const struct options *options, struct remote *out,
                                   struct error *err);
/* Appends the order to the admin run, checks the receipt and prints the commit's ID. */
MUST_CHECK enum status remote_give(struct remote *remote, const struct order *order,
                                   struct error *err);
void remote_close(struct remote *remote);

#endif
