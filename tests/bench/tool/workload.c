#include "bench/tool/workload.h"

#include "base/clock.h"
#include "base/fields.h"
#include "base/signer.h"
#include "bench/tool/util.h"
#include "core/dcbor.h"

#include <sodium.h>
#include <stdio.h>

#define BODY_TEXT_BYTES 720
#define BLOB_TEXT_BYTES 1024

/* Words of a build's output, with a hex number now and then. zstd shrinks that about as much as it
 * does source code. */
static void append_text(uint64_t *random, size_t length, struct buffer *out)
{
    static const char *const words[] = {
        "the ",      "of ",       "in ",       "to ",      "is ",       "not ",     "for ",
        "with ",     "error: ",   "warning: ", "note: ",   "passed\n",  "failed\n", "skipped\n",
        "test_",     "src/",      "lib/",      "include/", "build/",    "tests/",   ".c:",
        ".h:",       ".py ",      ".json ",    "static ",  "const ",    "struct ",  "return ",
        "import ",   "function ", "value ",    "buffer ",  "length ",   "index ",   "request ",
        "response ", "handler ",  "config ",   "option ",  "file ",     "folder ",  "line ",
        "expected ", "found ",    "missing ",  "unused ",  "declared ", "called ",  "reading ",
        "writing ",  "checking ", "linking ",  "package ", "version ",  "module ",  "argument ",
        "result ",   "status ",   "timeout ",  "connect ", "\n    ",    "();\n",    "= ",
    };
    size_t end = out->len + length;
    while (out->len < end && !out->failed) {
        uint64_t draw = random_next(random);
        if (draw % 6 != 0) {
            buffer_append_str(out, words[draw / 6 % COUNT_OF(words)]);
            continue;
        }
        char number[9];
        sodium_bin2hex(number, sizeof number, (const uint8_t *)&(uint32_t){(uint32_t)draw}, 4);
        buffer_append_str(out, number);
        buffer_append_str(out, " ");
    }
    if (!out->failed)
        out->len = end;
}

/* The shape of an agent's run: a task, steps with their results, and a seal. */
static const char *describe(const struct run_writer *run, struct fields *fields)
{
    if (run->seq == 0) {
        fields_str(fields, "model", "scripted");
        return "task";
    }
    if (run->seq + 1 == run->length) {
        fields_str(fields, "status", "done");
        return "seal";
    }
    fields_int(fields, "step", (int64_t)(run->seq + 1) / 2);
    if (run->seq % 2 == 1) {
        fields_str(fields, "tool", "shell");
        return "step";
    }
    fields_int(fields, "exit", 0);
    return "result";
}

static void write_commit(struct run_writer *run, struct buffer *out, struct buffer *blobs)
{
    struct buffer text = {0}, body = {0}, blob = {0};
    struct fields fields = {0};
    struct error err;
    struct blob_ref ref = {.name = bytes_str(run->seq % 2 == 1 ? "command" : "stdout")};
    if (run->workload->blobs) {
        append_text(&run->random, BLOB_TEXT_BYTES, &text);
        must(blob_make(buffer_view(&text), &blob, &ref, &err), &err);
        dcbor_put_bytes(blobs, buffer_view(&blob));
        buffer_clear(&text);
    }
    const char *kind = describe(run, &fields);
    append_text(&run->random, BODY_TEXT_BYTES, &text);
    must(buffer_check(&text, &err), &err);
    fields_text(&fields, "text", buffer_view(&text));
    fields_finish(&fields, &body);
    struct hash parent = run->head;
    struct commit_draft draft = {.origin = bytes_str(run->workload->origin),
                                 .run = bytes_str(run->name),
                                 .kind = bytes_str(kind),
                                 .seq = run->seq,
                                 .time_ms = clock_unix_ms(),
                                 .parents = &parent,
                                 .parent_count = run->seq > 0,
                                 .body = buffer_view(&body),
                                 .blobs = &ref,
                                 .blob_count = run->workload->blobs};
    must(commit_sign(&draft, run->workload->signer, out, &run->head, &err), &err);
    run->seq++;
    buffer_free(&text);
    buffer_free(&body);
    buffer_free(&blob);
}

struct run_writer run_begin(const struct workload *workload, size_t i, uint64_t length)
{
    struct run_writer run = {.workload = workload, .length = length};
    snprintf(run.name, sizeof run.name, "%s-%zu", workload->prefix, i);
    randombytes_buf(&run.random, sizeof run.random);
    return run;
}

void run_write(struct run_writer *run, size_t count, struct buffer *out)
{
    struct buffer blobs = {0};
    struct error err;
    for (size_t i = 0; i < count; i++)
        write_commit(run, out, &blobs);
    must(buffer_check(&blobs, &err), &err);
    buffer_append(out, buffer_view(&blobs));
    must(buffer_check(out, &err), &err);
    buffer_free(&blobs);
}
