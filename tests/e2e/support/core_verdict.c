/* A whole verifier of bundles, made of verify/core alone: core_verdict POLICY-TEXT <BUNDLE */
#include "core/bundle_source.h"
#include "core/verdict.h"

#include <sodium.h>
#include <stdio.h>

static enum status read_file(void *file, uint8_t *out, size_t size, size_t *got, struct error *err)
{
    *got = fread(out, 1, size, file);
    return ferror(file) ? error_set(err, ST_IO, "the bundle cannot be read") : ST_OK;
}

static void close_file(void *file)
{
    fclose(file);
}

int main(int argc, char **argv)
{
    struct trust trust = {0};
    struct source *source = NULL;
    struct run_facts facts;
    struct error err;
    if (argc != 2 || sodium_init() < 0 ||
        policy_parse(bytes_str(argv[1]), &trust.policy, &err) != ST_OK)
        return VERDICT_NONE;
    enum status st =
        bundle_source_open((struct byte_stream){"-", read_file, close_file, stdin}, &source, &err);
    if (st == ST_OK)
        st = check_run(source, &(struct source_query){0}, &trust, &(struct observer){0}, NULL,
                       &facts, &err);
    enum verdict verdict = st == ST_OK ? verdict_of_run(&facts) : verdict_of_error(&err);
    puts(st == ST_OK ? verdict_word(verdict) : err.message);
    source_close(source);
    trust_free(&trust);
    return (int)verdict;
}
