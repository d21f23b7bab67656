/* The spool, without a log: tests/e2e/test_agent_recovery.py has delivery. */
#include "unit/scratch.h"

#include "base/keyfile.h"
#include "base/signer.h"
#include "record/recorder.h"
#include "record/spool.h"
#include "run/masking.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#define SPOOL "home/spool/night"
#define TOKEN "correct-horse-battery"

struct rig {
    struct options *options;
    struct destination *destination;
    struct secrets *secrets;
};

static struct rig rig_open(void)
{
    static const struct options_syntax syntax = {
        .lists = {destination_options, log_client_options}};
    static char *const argv[] = {"--home=home", "--log=http://log.invalid", "--policy=policy",
                                 "--key=key"};
    struct rig rig;
    struct signer *signer;
    struct error err;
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

static void rig_close(struct rig *rig)
{
    secrets_close(rig->secrets);
    destination_close(rig->destination);
    options_free(rig->options);
}

static enum status try_open(const struct rig *rig, const struct io *io, enum recorder_mode mode,
                            struct recorder **out)
{
    const struct recorder_config config = {rig->destination, masking_masker(rig->secrets), io,
                                           "night", mode};
    struct error err;
    return recorder_open(&config, out, &err);
}

static struct recorder *must_open(const struct rig *rig, enum recorder_mode mode)
{
    struct recorder *recorder;
    REQUIRE(try_open(rig, &io_system, mode, &recorder) == ST_OK, "cannot open in mode %d", mode);
    return recorder;
}

static void add(struct recorder *recorder, const char *kind, bool reported)
{
    struct record record = {.kind = kind};
    struct error err;
    fields_bool(&record.body, "reported", reported);
    fields_str(&record.body, "key " TOKEN, "value " TOKEN);
    record_attach(&record, "text", bytes_str("blob " TOKEN));
    REQUIRE_OK(recorder_add(recorder, &record, NULL, &err), err);
}

static void spool(struct recorder *recorder)
{
    struct error err;
    REQUIRE_OK(recorder_spool(recorder, &err), err);
}

static void a_run_has_one_owner_and_takes_no_reports(void **state)
{
    (void)state;
    struct rig rig = rig_open();
    struct recorder *other;
    assert_int_equal(try_open(&rig, &io_system, RECORDER_ADOPT, &other), ST_NOT_FOUND);
    recorder_close(must_open(&rig, RECORDER_BEGIN));
    assert_false(path_exists("home/runs/night"));

    struct recorder *owner = must_open(&rig, RECORDER_BEGIN);
    add(owner, "task", false);
    spool(owner);
    for (enum recorder_mode mode = RECORDER_BEGIN; mode <= RECORDER_ADOPT; mode++)
        assert_int_equal(try_open(&rig, &io_system, mode, &other), ST_CONFLICT);
    recorder_close(owner);
    assert_int_equal(try_open(&rig, &io_system, RECORDER_BEGIN, &other), ST_CONFLICT);
    assert_int_equal(try_open(&rig, &io_system, RECORDER_REPORT, &other), ST_CONFLICT);
    rig_close(&rig);
}

static void a_reported_run_goes_on_until_it_is_sealed(void **state)
{
    (void)state;
    struct rig rig = rig_open();
    struct error err;
    for (uint64_t i = 0; i < 3; i++) {
        struct recorder *recorder = must_open(&rig, RECORDER_REPORT);
        assert_int_equal(recorder_chain(recorder)->commits, i);
        if (i < 2)
            add(recorder, i == 0 ? "task" : "reported", true);
        else
            REQUIRE_OK(recorder_seal(recorder, "done", NULL, bytes_str(""), &err), err);
        spool(recorder);
        recorder_close(recorder);
    }
    struct recorder *recorder = must_open(&rig, RECORDER_REPORT);
    assert_int_equal(recorder_add(recorder, &(struct record){.kind = "reported"}, NULL, &err),
                     ST_CONFLICT);
    recorder_close(recorder);
    rig_close(&rig);
}

static int fail_second(void *context, int fd)
{
    int *calls = context;
    return (*calls)++ == 1 ? EIO : io_system.sync(NULL, fd);
}

static void nothing_is_sent_after_a_failed_sync(void **state)
{
    (void)state;
    struct rig rig = rig_open();
    int calls = 0;
    struct io io = io_system;
    io.sync = fail_second;
    io.context = &calls;
    struct recorder *recorder;
    struct error err;
    REQUIRE(try_open(&rig, &io, RECORDER_BEGIN, &recorder) == ST_OK, "cannot begin");
    add(recorder, "task", false);
    /* Trying the log would give ST_UNAVAILABLE. */
    const struct retry_policy none = {.silent = true};
    assert_int_equal(recorder_deliver(recorder, &none, &err), ST_IO);
    assert_int_equal(recorder_deliver(recorder, &none, &err), ST_IO);
    assert_int_equal(calls, 2);
    recorder_close(recorder);
    rig_close(&rig);
}

int main(void)
{
    if (sodium_init() < 0)
        return 1;
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(a_run_has_one_owner_and_takes_no_reports),
        IN_SCRATCH(a_reported_run_goes_on_until_it_is_sealed),
        IN_SCRATCH(nothing_is_sent_after_a_failed_sync),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
