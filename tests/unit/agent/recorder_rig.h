/* A recorder for a log that is never reached. Tests play the log with take_batch(). */
#ifndef NIGHTLOG_TESTS_RECORDER_RIG_H
#define NIGHTLOG_TESTS_RECORDER_RIG_H

#include "unit/scratch.h"

#include "base/keyfile.h"
#include "record/recorder.h"
#include "run/masking.h"

#define SPOOL "home/spool/night"
#define PROVENANCE "home/runs/night/provenance.log"
#define TOKEN "correct-horse-battery"

struct rig {
    struct options *options;
    struct destination *destination;
    struct secrets *secrets;
};

/* One at a time. */
static inline struct rig rig_open(const char *home)
{
    static const struct options_syntax syntax = {
        .lists = {destination_options, log_client_options}};
    static struct path flag;
    static char *const argv[] = {flag.text, "--log=http://log.invalid", "--policy=policy",
                                 "--key=key"};
    struct rig rig;
    struct signer *signer;
    struct error err;
    flag = path_format("--home=%s", home);
    folder_remove("key");
    REQUIRE_OK(signer_create(bytes_str("log.invalid"), NULL, &signer, &err), err);
    REQUIRE_OK(keyfile_save(&io_system, "key", signer, &err), err);
    scratch_write("policy",
                  path_format("log %s\nquorum none\n", vkey_text(signer_public(signer)).text).text,
                  0600);
    signer_free(signer);
    REQUIRE_OK(options_parse(&syntax, COUNT_OF(argv), argv, &rig.options, &err), err);
    REQUIRE_OK(destination_open(rig.options, &rig.destination, &err), err);
    REQUIRE_OK(masking_open(rig.options, destination_signer(rig.destination), &rig.secrets, &err),
               err);
    REQUIRE_OK(secrets_add(rig.secrets, "TOKEN", bytes_str(TOKEN), &err), err);
    return rig;
}

static inline void rig_close(struct rig *rig)
{
    secrets_close(rig->secrets);
    destination_close(rig->destination);
    options_free(rig->options);
}

static inline enum status try_open(const struct rig *rig, const struct io *io,
                                   enum recorder_mode mode, struct recorder **out)
{
    const struct recorder_config config = {rig->destination, masking_masker(rig->secrets), io,
                                           "night", mode};
    struct error err;
    return recorder_open(&config, out, &err);
}

static inline struct recorder *must_open(const struct rig *rig, enum recorder_mode mode)
{
    struct recorder *recorder;
    enum status st = try_open(rig, &io_system, mode, &recorder);
    REQUIRE(st == ST_OK, "opening in mode %d gave %d", mode, st);
    return recorder;
}

static inline void add(struct recorder *recorder, const char *kind, bool reported)
{
    struct record record = {.kind = kind};
    struct error err;
    fields_bool(&record.body, "reported", reported);
    fields_str(&record.body, "key " TOKEN, "value " TOKEN);
    record_attach(&record, "text", bytes_str("blob " TOKEN));
    REQUIRE_OK(recorder_add(recorder, &record, NULL, &err), err);
}

/* Adds a commit with a blob of that many bytes, at most 8 MiB. */
static inline void add_bytes(struct recorder *recorder, size_t len)
{
    struct record record = {.kind = "result"};
    struct error err;
    void *content = calloc(1, len);
    record_attach_verbatim(&record, "stdout", bytes_of(content, len));
    REQUIRE_OK(recorder_add(recorder, &record, NULL, &err), err);
    free(content);
}

/* Evidence of step 1, which continues the row of `first` unless that is NULL. */
static inline struct record denial(const char *target, const char *outcome, int64_t count,
                                   const struct hash *first)
{
    struct record record = {.kind = "evidence"};
    fields_str(&record.body, "class", "filesystem");
    fields_str(&record.body, "source", "sandbox");
    fields_str(&record.body, "outcome", outcome);
    fields_str(&record.body, "target", target);
    fields_int(&record.body, "step", 1);
    fields_int(&record.body, "count", count);
    if (first != NULL)
        fields_bytes(&record.body, "continues", hash_view(first));
    return record;
}

static inline struct hash add_record(struct recorder *recorder, struct record record)
{
    struct hash id;
    struct error err;
    REQUIRE_OK(recorder_add(recorder, &record, &id, &err), err);
    return id;
}

static inline void must_sync(struct recorder *recorder)
{
    struct error err;
    REQUIRE_OK(recorder_sync(recorder, &err), err);
}

/* Acknowledges the batch, and returns the size of the next. */
static inline size_t take_batch(struct recorder *recorder, struct commit_batch *batch)
{
    struct error err;
    REQUIRE_OK(recorder_next_batch(recorder, batch, UINT64_MAX, &err), err);
    return batch->count;
}

/* Returns how many commits were delivered. */
static inline size_t take_all(struct recorder *recorder)
{
    struct commit_batch batch = {0};
    size_t total = 0;
    while (take_batch(recorder, &batch) > 0)
        total += batch.count;
    buffer_free(&batch.request);
    return total;
}

static inline struct buffer read_whole(const char *path)
{
    struct buffer file = {0};
    struct error err;
    REQUIRE_OK(file_read(path, 64U << 20, &file, &err), err);
    return file;
}

#endif
