#include "source/git_repository.h"

#include "base/io.h"
#include "base/process.h"
#include "base/strings.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define OBJECT_MAX_BYTES ((uint64_t)512 * 1024 * 1024) /* Of one that is held in memory. */
#define READER_MAX_BYTES ((rlim_t)4 << 30)
#define CHUNK_BYTES 65536

/* The start of every command. Settings on the command line beat the repository's own. */
#define GIT_IN(repository)                                                                         \
    (repository)->program, "-C", (repository)->folder, "-c", "core.useReplaceRefs=false", "-c",    \
        "core.commitGraph=false", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", "-c", \
        "core.warnAmbiguousRefs=true", "-c", "safe.directory=*"

struct git_repository {
    const char *program;
    const char *folder;
    struct strings environment;
    size_t id_bytes;
    struct git_limits limits;
    struct process reader; /* `git cat-file --batch`, while it runs. */
    FILE *replies;
};

struct object_header {
    struct git_id id;
    char type[8];
    uint64_t size;
};

static void set_environment(struct strings *out)
{
    static const char *const fixed[] = {
        "LC_ALL=C",
        "GIT_CONFIG_NOSYSTEM=1",
        "GIT_CONFIG_GLOBAL=/dev/null",
        "GIT_NO_REPLACE_OBJECTS=1",
        "GIT_GRAFT_FILE=/dev/null/none",
        "GIT_NO_LAZY_FETCH=1",
        "GIT_ALLOW_PROTOCOL=", /* None, which stops a git that is too old for the line above. */
        NULL,
    };
    const char *path = getenv("PATH");
    strings_add_all(out, fixed);
    if (path != NULL)
        strings_printf(out, "PATH=%s", path);
}

static struct bytes first_line(const struct buffer *text)
{
    struct bytes rest = buffer_view(text);
    return bytes_take_before(&rest, "\n");
}

enum status git_repository_open(const char *program, const char *folder,
                                struct git_repository **out, struct error *err)
{
    struct git_repository *repository = *out = calloc(1, sizeof *repository);
    if (repository == NULL)
        return error_no_memory(err);
    repository->program = program;
    repository->folder = folder;
    repository->limits.object_bytes = OBJECT_MAX_BYTES;
    set_environment(&repository->environment);
    if (repository->environment.failed)
        return error_no_memory(err);
    const char *const argv[] = {GIT_IN(repository), "rev-parse", "--show-object-format", NULL};
    struct process_result result = {0};
    enum status st =
        process_run(argv, repository->environment.items, (struct bytes){0}, &result, err);
    if (st == ST_NOT_FOUND)
        st = error_set(err, ST_USAGE, "git is not installed, or not on PATH");
    else if (st == ST_OK && result.exit_status != 0)
        st = error_set(err, ST_USAGE, "%s: %.*s (name the repository with --repo)", folder,
                       BYTES_ARG(first_line(&result.err)));
    repository->id_bytes =
        bytes_is(first_line(&result.out), "sha256") ? HASH_BYTES : GIT_SHA1_BYTES;
    process_result_free(&result);
    return st;
}

static void stop_reader(struct git_repository *repository)
{
    if (repository->reader.pid == 0)
        return;
    io_close(&repository->reader.pipes[STDIN_FILENO]);
    if (repository->replies != NULL)
        fclose(repository->replies);
    else
        io_close(&repository->reader.pipes[STDOUT_FILENO]);
    kill(repository->reader.pid, SIGKILL); /* A fork of ours may hold its input open. */
    (void)TEMP_FAILURE_RETRY(waitpid(repository->reader.pid, NULL, 0));
    repository->reader.pid = 0;
    repository->replies = NULL;
}

void git_repository_close(struct git_repository *repository)
{
    if (repository == NULL)
        return;
    stop_reader(repository);
    strings_free(&repository->environment);
    free(repository);
}

void git_repository_limit(struct git_repository *repository, struct git_limits limits)
{
    repository->limits = limits;
}

size_t git_id_bytes(const struct git_repository *repository)
{
    return repository->id_bytes;
}

enum status git_resolve(struct git_repository *repository, const char *revision, struct git_id *out,
                        struct error *err)
{
    struct buffer peeled = {0};
    struct process_result result = {0};
    buffer_printf(&peeled, "%s^{commit}", revision);
    const char *const argv[] = {GIT_IN(repository), "rev-parse",         "--verify",
                                "--end-of-options", buffer_str(&peeled), NULL};
    enum status st = buffer_check(&peeled, err);
    if (st == ST_OK)
        st = process_run(argv, repository->environment.items, (struct bytes){0}, &result, err);
    /* Git prefers a tag to a branch, so whoever can push a tag could otherwise move a range. */
    if (st == ST_OK && strstr(buffer_str(&result.err), "is ambiguous") != NULL)
        st = error_set(err, ST_USAGE,
                       "\"%s\" is ambiguous: give a commit's whole ID, or a full name such as "
                       "refs/heads/main",
                       revision);
    else if (st == ST_OK && (result.exit_status != 0 ||
                             !git_id_parse(first_line(&result.out), repository->id_bytes, out)))
        st = error_set(err, ST_USAGE,
                       "\"%s\" is no commit of this repository (a shallow clone may need "
                       "git fetch --unshallow)",
                       revision);
    process_result_free(&result);
    buffer_free(&peeled);
    return st;
}

static enum status start_reader(struct git_repository *repository, struct error *err)
{
    const char *const argv[] = {GIT_IN(repository), "cat-file", "--batch", NULL};
    const struct process_config config = {.kind = PROCESS_WORKER,
                                          .argv = argv,
                                          .environment = repository->environment.items,
                                          .streams = {PROCESS_PIPE, PROCESS_PIPE, PROCESS_NULL}};
    if (process_start(&config, &repository->reader, err) != ST_OK)
        return error_recast(err, ST_IO);
    /* A damaged pack can send git round a circle of deltas, taking more memory each time. */
    const struct rlimit memory = {READER_MAX_BYTES, READER_MAX_BYTES};
    (void)prlimit(repository->reader.pid, RLIMIT_DATA, &memory, NULL);
    const struct rlimit cpu = {repository->limits.cpu_seconds, repository->limits.cpu_seconds};
    if (cpu.rlim_max > 0)
        (void)prlimit(repository->reader.pid, RLIMIT_CPU, &cpu, NULL);
    repository->replies = fdopen(repository->reader.pipes[STDOUT_FILENO], "r");
    return repository->replies != NULL ? ST_OK : error_system(err, errno, "read from git");
}

/* The object's content follows on `replies`. Git dies rather than answer for some objects that a
 * partial clone lacks, so no answer is ST_UNAVAILABLE, where "missing" is ST_NOT_FOUND. */
static enum status request(struct git_repository *repository, const char *name,
                           struct object_header *out, struct error *err)
{
    char text[256];
    if (repository->reader.pid == 0 && start_reader(repository, err) != ST_OK)
        return error_status(err);
    if (dprintf(repository->reader.pipes[STDIN_FILENO], "%s\n", name) < 0 ||
        fgets(text, sizeof text, repository->replies) == NULL)
        return error_set(err, ST_UNAVAILABLE, "git cannot read %s", name);
    struct bytes line = bytes_trim(bytes_str(text)), id, type;
    if (bytes_take_until(&line, ' ', &id) && bytes_is(line, "missing"))
        return error_set(err, ST_NOT_FOUND, "the repository has no %s", name);
    if (!bytes_take_until(&line, ' ', &type) || !bytes_to_u64(line, &out->size) ||
        !bytes_to_string(type, out->type, sizeof out->type) ||
        !git_id_parse(id, repository->id_bytes, &out->id))
        return error_set(err, ST_IO, "git's answer for %s is not understood", name);
    return ST_OK;
}

/* Reads the content to its end, and checks it against the object's name. Either of `content` and
 * `sha256` may be NULL. */
static enum status receive(struct git_repository *repository, const struct object_header *header,
                           struct buffer *content, struct hash *sha256, struct error *err)
{
    char chunk[CHUNK_BYTES];
    struct git_id found = {0};
    EVP_MD_CTX *named = EVP_MD_CTX_new(), *plain = EVP_MD_CTX_new();
    int len = snprintf(chunk, sizeof chunk, "%s %" PRIu64, header->type, header->size);
    bool ok =
        named != NULL && plain != NULL && EVP_DigestInit(plain, EVP_sha256()) &&
        EVP_DigestInit(named, repository->id_bytes == HASH_BYTES ? EVP_sha256() : EVP_sha1()) &&
        EVP_DigestUpdate(named, chunk, (size_t)len + 1);
    for (uint64_t left = header->size; ok && left > 0;) {
        size_t size = left < sizeof chunk ? (size_t)left : sizeof chunk;
        ok = fread(chunk, 1, size, repository->replies) == size &&
             EVP_DigestUpdate(named, chunk, size) &&
             (sha256 == NULL || EVP_DigestUpdate(plain, chunk, size));
        if (ok && content != NULL)
            buffer_append(content, bytes_of(chunk, size));
        left -= size;
    }
    ok = ok && fgetc(repository->replies) == '\n' &&
         EVP_DigestFinal(named, found.padded.bytes, NULL) &&
         (sha256 == NULL || EVP_DigestFinal(plain, sha256->bytes, NULL));
    EVP_MD_CTX_free(named);
    EVP_MD_CTX_free(plain);
    if (!ok || !hash_equal(&found.padded, &header->id.padded))
        return error_set(err, ST_IO, "the %s %s is damaged: see git fsck", header->type,
                         git_id_hex(&header->id, repository->id_bytes).text);
    return content != NULL ? buffer_check(content, err) : ST_OK;
}

enum status git_find_ref(struct git_repository *repository, const char *ref, struct git_id *out,
                         struct error *err)
{
    struct object_header header;
    enum status st = request(repository, ref, &header, err);
    if (st == ST_OK) {
        *out = header.id;
        st = receive(repository, &header, NULL, NULL, err);
    }
    if (st != ST_OK && st != ST_NOT_FOUND)
        stop_reader(repository);
    return st;
}

static enum status read_object(struct git_repository *repository, const struct git_id *id,
                               const char *type, struct buffer *content, struct hash *sha256,
                               struct error *err)
{
    struct hash_hex hex = git_id_hex(id, repository->id_bytes);
    struct object_header header;
    enum status st = request(repository, hex.text, &header, err);
    if (st == ST_NOT_FOUND || st == ST_UNAVAILABLE) {
        st = error_set(err, ST_UNAVAILABLE,
                       "the repository lacks the %s %s: if it is a partial clone, clone it again "
                       "without --filter",
                       type, hex.text);
    } else if (st == ST_OK && strcmp(header.type, type) != 0) {
        st = error_set(err, ST_MALFORMED, "%s is a %s, not a %s", hex.text, header.type, type);
    } else if (st == ST_OK && content != NULL && header.size > repository->limits.object_bytes) {
        st = error_set(err, ST_TOO_BIG, "the %s %s is over %" PRIu64 " MiB", type, hex.text,
                       repository->limits.object_bytes >> 20);
    } else if (st == ST_OK) {
        header.id = *id; /* The content must match what was asked for, whatever git calls it. */
        st = receive(repository, &header, content, sha256, err);
    }
    if (st != ST_OK)
        stop_reader(repository); /* Part of its answer may be unread. */
    return st;
}

enum status git_read(struct git_repository *repository, const struct git_id *id, const char *type,
                     struct buffer *out, struct error *err)
{
    buffer_clear(out);
    return read_object(repository, id, type, out, NULL, err);
}

enum status git_hash_blob(struct git_repository *repository, const struct git_id *id,
                          struct hash *out, struct error *err)
{
    return read_object(repository, id, "blob", NULL, out, err);
}
