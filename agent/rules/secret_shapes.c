#include "rules/secret_shapes.h"

#include "rules/words.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MAX_KEY_BYTES 16384

/* For prefixes that also end ordinary words: not after a letter or digit, unless that closes an
 * escape (\n, %3D) or a colour code. */
#define START "(?:(?<![A-Za-z0-9])|(?<=\\\\[nrt]|%[0-9A-F]{2}|[0-9\\[]m))"
#define ALNUM "[A-Za-z0-9]"
#define URLSAFE "[A-Za-z0-9_-]"
#define BASE64 "[A-Za-z0-9+/=]"
#define KEY_LABEL "[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"

/* Group 1, where there is one, is the secret. Every repeat is bounded, and none is of a group, so
 * that no text can make matching fail or hold a stream back for long. */
static const struct {
    const char *name;
    const char *pattern;
} table[] = {
    {SHAPES_PRIVATE_KEY,
     "-----BEGIN " KEY_LABEL "(?=[\\s\\S]{0,200}?" BASE64 "{40})"
     "(?:(?>[\\s\\S]{0,16384}?-----)END " KEY_LABEL "|(?>[\\s\\S]{0,200}?" BASE64
     "{40})[A-Za-z0-9+/=\\r\\n\\\\]{0,16384}(?<!\\n))"},
    {SHAPES_PRIVATE_KEY, "PRIVATE\\+KEY\\+[^+\\s]{1,255}\\+[0-9a-f]{8}\\+" BASE64 "{44}"},
    {SHAPES_PRIVATE_KEY, "AGE-SECRET-KEY-1[A-Z0-9]{58}"},
    {"github-token", "gh[pousr]_" ALNUM "{30,255}"},
    {"github-token", "github_pat_\\w{30,255}"},
    {"gitlab-token", "glpat-" URLSAFE "{20,255}"},
    {"anthropic-key", START "sk-ant-" URLSAFE "{20,512}"},
    {"api-key", START "sk-(?:(?:proj|svcacct|admin)-" URLSAFE "{20}|" URLSAFE "{0,24}?" ALNUM
                      "{20})" URLSAFE "{0,512}"},
    {"aws-key-id", START "(?:AKIA|ASIA)[A-Z0-9]{16}(?!" ALNUM ")"},
    {"aws-secret-key", "(?i:secret_?access_?key)[\"' :=]{1,8}([A-Za-z0-9+/]{40})"},
    {"azure-key", "AccountKey=(" BASE64 "{86,88})"},
    {"google-key", START "AIza" URLSAFE "{35}"},
    {"google-token", START "(?:ya29\\.|GOCSPX-)" URLSAFE "{24,2048}"},
    {"slack-token", "x(?:ox[abeprs]|app)-[0-9][A-Za-z0-9-]{10,255}"},
    {"slack-webhook", "hooks\\.slack\\.com/services/([A-Za-z0-9/]{30,128})"},
    {"stripe-key", START "(?:[sr]k_(?:live|test)|whsec)_" ALNUM "{20,255}"},
    {"sendgrid-key", START "SG\\." URLSAFE "{22}\\." URLSAFE "{43}"},
    {"npm-token", START "npm_" ALNUM "{36,255}"},
    {"pypi-token", "pypi-AgE" URLSAFE "{50,1024}"},
    {"huggingface-token", START "hf_" ALNUM "{34,255}"},
    {"docker-token", "dckr_pat_" URLSAFE "{24,255}"},
    {"digitalocean-token", "do[opr]_v1_[0-9a-f]{64}"},
    {"vault-token", START "hv[sb]\\." URLSAFE "{24,1024}"},
    {"jwt", START "eyJ" URLSAFE "{10,2048}+\\.eyJ" URLSAFE "{10,16384}+\\." URLSAFE "{10,2048}"},
    {"authorization", "(?i:authorization[\"' :=]{1,8}(?:bearer|basic|token)) "
                      "(?=[A-Za-z._~+/=-]{0,64}[0-9])([A-Za-z0-9._~+/=-]{20,16384})"},
    /* A digit and some length tell a real password from the manual's user:password@host. */
    {"url-password",
     "://[\\w.%-]{0,64}:(?=[A-Za-z._~%+!*=-]{0,64}[0-9])([\\w.~%+!*=-]{12,255})(?=@)"},
};

struct shapes {
    pcre2_code *code;
};

struct shapes *shapes_open(void)
{
    struct shapes *shapes = calloc(1, sizeof *shapes);
    struct buffer all = {0};
    for (size_t i = 0; i < COUNT_OF(table); i++)
        buffer_printf(&all, "%s%s(*:%s)", i == 0 ? "(?|" : "|", table[i].pattern, table[i].name);
    buffer_append_str(&all, ")");
    if (shapes != NULL && !all.failed) {
        int code;
        size_t offset;
        shapes->code = pcre2_compile(all.ptr, all.len, 0, &code, &offset, NULL);
    }
    buffer_free(&all);
    if (shapes == NULL || shapes->code == NULL) {
        shapes_close(shapes);
        return NULL;
    }
    /* Where this fails, PCRE2 interprets the pattern. */
    pcre2_jit_compile(shapes->code, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
    return shapes;
}

enum shape_result shapes_find(const struct shapes *shapes, struct bytes text, size_t from,
                              bool more, struct shape_match *match)
{
    if (from >= text.len)
        return SHAPE_NONE;
    /* Threads may share compiled code, but not match data. */
    pcre2_match_data *data = pcre2_match_data_create(2, NULL);
    if (data == NULL)
        return SHAPE_FAILED;
    int groups = pcre2_match(shapes->code, text.ptr, text.len, from, more ? PCRE2_PARTIAL_HARD : 0,
                             data, NULL);
    const size_t *offsets = pcre2_get_ovector_pointer(data);
    enum shape_result result = groups == PCRE2_ERROR_NOMATCH ? SHAPE_NONE : SHAPE_FAILED;
    if (groups == PCRE2_ERROR_PARTIAL) {
        *match = (struct shape_match){.lead = offsets[0]};
        result = SHAPE_UNDECIDED;
    } else if (groups > 0) {
        const char *name = (const char *)pcre2_get_mark(data);
        size_t secret = groups > 1 ? 2 : 0;
        *match = (struct shape_match){name, offsets[0], offsets[secret], offsets[secret + 1]};
        result = SHAPE_FOUND;
    }
    pcre2_match_data_free(data);
    return result;
}

size_t shapes_key_remainder(struct bytes text)
{
    text = text_until(text, MAX_KEY_BYTES);
    size_t end = text_find(text, 0, bytes_str("-----END "));
    if (end == SIZE_MAX || text_find(text, 0, bytes_str("-----BEGIN ")) < end)
        return 0;
    struct bytes label = text_until(text_from(text, end), 48);
    return text_find(label, 0, bytes_str("PRIVATE KEY")) == SIZE_MAX ? 0 : end;
}

void shapes_close(struct shapes *shapes)
{
    if (shapes == NULL)
        return;
    pcre2_code_free(shapes->code);
    free(shapes);
}
