#include "unit/scratch.h"

#include "base/files.h"
#include "base/process.h"
#include "source/git_repository.h"

#include <string.h>

#define LIMIT_BYTES (1U << 20)

/* Adds a blob of so many zero bytes to the repository in the working folder, making one first. */
static struct git_id add_blob(const char *size)
{
    static const char script[] = "git init -q && head -c $0 /dev/zero | git hash-object -w --stdin";
    struct process_result result = {0};
    struct git_id id;
    struct error err;
    REQUIRE_OK(process_run((const char *[]){"sh", "-c", script, size, NULL},
                           (char *[]){"PATH=/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1", NULL},
                           bytes_str(""), &result, &err),
               err);
    REQUIRE(git_id_parse(bytes_trim(buffer_view(&result.out)), GIT_SHA1_BYTES, &id), "%s",
            buffer_str(&result.err));
    process_result_free(&result);
    return id;
}

static void an_object_over_the_limit_is_refused_and_the_next_is_read(void **state)
{
    (void)state;
    const struct git_id fitting = add_blob("1048576"), over = add_blob("1048577");
    struct git_repository *repository;
    struct buffer content = {0};
    struct error err;
    REQUIRE_OK(git_repository_open("git", scratch_path(), &repository, &err), err);
    REQUIRE_OK(git_read(repository, &over, "blob", &content, &err), err);
    const struct hash wanted = hash_bytes(buffer_view(&content));

    git_repository_limit(repository, (struct git_limits){.object_bytes = LIMIT_BYTES});
    assert_int_equal(git_read(repository, &over, "blob", &content, &err), ST_TOO_BIG);
    assert_non_null(strstr(err.message, "is over 1 MiB"));
    assert_int_equal(content.len, 0);
    REQUIRE_OK(git_read(repository, &fitting, "blob", &content, &err), err);
    assert_int_equal(content.len, LIMIT_BYTES);

    struct hash hash; /* Hashing holds no content, so it has no limit. */
    REQUIRE_OK(git_hash_blob(repository, &over, &hash, &err), err);
    assert_true(hash_equal(&hash, &wanted));
    buffer_free(&content);
    git_repository_close(repository);
}

/* The git here spins at its first read. It does answer in the end, so that a missing limit fails
 * the test and does not hang it. */
static void a_git_that_computes_for_too_long_is_ended_and_the_next_is_started(void **state)
{
    (void)state;
    static const char script[] = "#!/bin/bash\n"
                                 "if [[ $* == *cat-file* ]] && mkdir \"$0.spun\"; then\n"
                                 "    while ((SECONDS < 120)); do :; done\n"
                                 "fi\n"
                                 "exec git \"$@\"\n";
    const struct git_id blob = add_blob("10");
    const struct path program = path_join(scratch_path(), "slow-git");
    struct git_repository *repository;
    struct buffer content = {0};
    struct error err;
    REQUIRE_OK(file_replace(&io_system, program.text, bytes_str(script), 0700, &err), err);
    REQUIRE_OK(git_repository_open(program.text, scratch_path(), &repository, &err), err);
    git_repository_limit(repository, (struct git_limits){LIMIT_BYTES, .cpu_seconds = 1});
    assert_int_equal(git_read(repository, &blob, "blob", &content, &err), ST_UNAVAILABLE);
    REQUIRE_OK(git_read(repository, &blob, "blob", &content, &err), err);
    assert_int_equal(content.len, 10);
    buffer_free(&content);
    git_repository_close(repository);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(an_object_over_the_limit_is_refused_and_the_next_is_read),
        IN_SCRATCH(a_git_that_computes_for_too_long_is_ended_and_the_next_is_started),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
