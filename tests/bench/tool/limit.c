/* nightlog-bench limit */
#include "bench/tool/commands.h"
#include "bench/tool/util.h"

#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>

#define MESSAGES 256 /* Enough that the branch predictor cannot learn them. */
#define MESSAGE_BYTES 1024

struct limit {
    uint8_t key[crypto_sign_PUBLICKEYBYTES];
    uint8_t messages[MESSAGES][MESSAGE_BYTES];
    uint8_t signatures[MESSAGES][crypto_sign_BYTES];
    double deadline;
    atomic_size_t verified;
};

static void verify_until_deadline(void *context, size_t core)
{
    struct limit *limit = context;
    size_t count = 0;
    for (; seconds_on(CLOCK_MONOTONIC) < limit->deadline; count++) {
        size_t i = (core + count) % MESSAGES;
        if (crypto_sign_verify_detached(limit->signatures[i], limit->messages[i], MESSAGE_BYTES,
                                        limit->key) != 0)
            die("a signature did not verify");
    }
    limit->verified += count;
}

static int run_limit(const struct options *options)
{
    static struct limit limit;
    uint8_t secret[crypto_sign_SECRETKEYBYTES];
    crypto_sign_keypair(limit.key, secret);
    randombytes_buf(limit.messages, sizeof limit.messages);
    for (size_t i = 0; i < MESSAGES; i++)
        crypto_sign_detached(limit.signatures[i], NULL, limit.messages[i], MESSAGE_BYTES, secret);
    double start = seconds_on(CLOCK_MONOTONIC), cpu_start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    limit.deadline = start + (double)required_count(options, "milliseconds") / 1e3;
    on_all_cores(core_count(), verify_until_deadline, &limit);
    printf("{\"operations\": %zu, \"seconds\": %f, \"cpu_seconds\": %f}\n", (size_t)limit.verified,
           seconds_on(CLOCK_MONOTONIC) - start, seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_start);
    return 0;
}

static const struct option_spec limit_options[] = {
    {"milliseconds", "N", "for how long", 0},
    {0},
};

const struct command limit_command = {
    .name = "limit",
    .usage = "--milliseconds N",
    .summary = "Time libsodium's Ed25519 verification of 1 KB, on all cores",
    .example = "nightlog-bench limit --milliseconds 2000",
    .syntax.lists = {limit_options},
    .run = run_limit,
};
