#include "base/keyfile.h"

#include "base/files.h"
#include "base/key_import.h"
#include "base/signer.h"

#include <sodium.h>
#include <sys/stat.h>

#define KEY_FILE_MAX_BYTES (64 * 1024)
#define TOKEN_MIN_BYTES 8

static enum status read_private(const char *path, struct buffer *out, struct error *err)
{
    struct stat info;
    buffer_reserve(out, 4096); /* So that growing leaves no copy behind. */
    enum status st = file_read_text(path, KEY_FILE_MAX_BYTES, out, err);
    if (st == ST_OK && stat(path, &info) == 0 && S_ISREG(info.st_mode) && (info.st_mode & 077) != 0)
        return error_set(err, ST_DENIED,
                         "others have access to the private key %s (mode %04o); run: chmod 600 %s",
                         path, info.st_mode & 07777, path);
    return st;
}

static enum status parse_private(struct bytes text, const char *name, struct signer **out,
                                 struct error *err)
{
    struct public_key public_key;
    if (key_is_foreign(text) && name == NULL)
        return error_set(err, ST_MALFORMED,
                         "this key is in another program's format; convert it with: "
                         "nightlog-agent keygen --name NAME --from FILE --out NEW");
    if (key_is_foreign(text))
        return key_import(text, bytes_str(name), out, err);
    if (vkey_parse(text, KEY_ED25519, &public_key, err) == ST_OK)
        return error_set(err, ST_MALFORMED, "this is a vkey; give the private key");
    if (name == NULL)
        return signer_parse(text, out, err);
    struct signer *found;
    enum status st = signer_parse(text, &found, err);
    if (st == ST_OK)
        st = signer_rename(found, bytes_str(name), out, err);
    signer_free(found);
    return st;
}

static enum status load(const char *path, const char *name, struct signer **out, struct error *err)
{
    struct buffer text = {0};
    *out = NULL;
    enum status st = read_private(path, &text, err);
    if (st == ST_OK && parse_private(bytes_trim(buffer_view(&text)), name, out, err) != ST_OK)
        st = error_wrap(err, "%s", path);
    secret_buffer_free(&text);
    return st;
}

enum status keyfile_load(const char *path, struct signer **out, struct error *err)
{
    return load(path, NULL, out, err);
}

enum status keyfile_import(const char *path, const char *name, struct signer **out,
                           struct error *err)
{
    return load(path, name, out, err);
}

enum status keyfile_save(const struct io *io, const char *path, const struct signer *signer,
                         struct error *err)
{
    struct buffer text = {0};
    signer_encode(signer, &text);
    buffer_append_str(&text, "\n");
    enum status st = buffer_check(&text, err);
    if (st == ST_OK)
        st = file_create(io, path, buffer_view(&text), 0600, err);
    secret_buffer_free(&text);
    return st;
}

static bool token_valid(struct bytes token)
{
    for (size_t i = 0; i < token.len; i++) {
        if (token.ptr[i] <= ' ' || token.ptr[i] > '~')
            return false;
    }
    return token.len >= TOKEN_MIN_BYTES;
}

enum status token_load(const char *path, struct token *out, struct error *err)
{
    struct buffer text = {0};
    enum status st = file_read_text(path, 4096, &text, err);
    struct bytes token = bytes_trim(buffer_view(&text));
    if (st == ST_OK && !(token_valid(token) && bytes_to_string(token, out->text, sizeof out->text)))
        st = error_set(err, ST_MALFORMED,
                       "%s: a token is one line of 8 to 512 printable ASCII characters with no "
                       "space",
                       path);
    secret_buffer_free(&text);
    return st;
}

enum status token_load_or_create(const char *path, struct token *out, struct error *err)
{
    if (!path_exists(path)) {
        uint8_t random[24];
        char line[2 * sizeof random + 1];
        randombytes_buf(random, sizeof random);
        sodium_bin2hex(line, sizeof line, random, sizeof random);
        line[sizeof line - 1] = '\n';
        enum status st = file_create(&io_system, path, bytes_of(line, sizeof line), 0600, err);
        if (st != ST_OK && st != ST_CONFLICT) /* Another process may have made it meanwhile. */
            return st;
    }
    return token_load(path, out, err);
}

enum status policy_load(const char *path, struct policy **out, struct error *err)
{
    struct buffer text = {0};
    *out = NULL;
    enum status st = file_read_text(path, POLICY_MAX_BYTES, &text, err);
    if (st == ST_OK && policy_parse(buffer_view(&text), out, err) != ST_OK)
        st = error_wrap(err, "%s", path);
    buffer_free(&text);
    if (st == ST_OK && policy_log(*out, 0) == NULL) {
        policy_free(*out);
        *out = NULL;
        return error_set(err, ST_MALFORMED, "%s: the policy has no log line", path);
    }
    return st;
}
