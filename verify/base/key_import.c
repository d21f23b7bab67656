#include "base/key_import.h"

#include "base/signer.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509.h>
#include <sodium.h>
#include <string.h>

#define KEY_TEXT_MAX_BYTES (64 * 1024)

static bool is_ssh_public_key(struct bytes text)
{
    return bytes_skip_prefix(&text, "ssh-") || bytes_skip_prefix(&text, "ecdsa-") ||
           bytes_skip_prefix(&text, "sk-");
}

bool key_is_foreign(struct bytes text)
{
    return is_ssh_public_key(text) ||
           (text.len > 0 && memmem(text.ptr, text.len, "-----BEGIN ", 11) != NULL);
}

static enum status refuse_encrypted(const char *how, struct error *err)
{
    return error_set(err, ST_MALFORMED, "the key is encrypted; make a plain copy with %s", how);
}

static bool take_ssh_string(struct bytes *in, struct bytes *out)
{
    uint64_t len;
    return bytes_take_be(in, 4, &len) && bytes_take(in, (size_t)len, out);
}

/* OpenSSH's PROTOCOL.key. The private part is the seed followed by the public key. */
static enum status import_openssh(struct bytes in, struct bytes name, struct signer **out,
                                  struct error *err)
{
    struct bytes skipped, cipher, public_part, private_part, type, secret;
    uint64_t count;
    if (!bytes_skip_prefix(&in, "openssh-key-v1") || !bytes_take(&in, 1, &skipped) ||
        !take_ssh_string(&in, &cipher) || !take_ssh_string(&in, &skipped) ||
        !take_ssh_string(&in, &skipped) || !bytes_take_be(&in, 4, &count) || count != 1 ||
        !take_ssh_string(&in, &public_part) || !take_ssh_string(&in, &private_part) ||
        !take_ssh_string(&public_part, &type))
        return error_set(err, ST_MALFORMED, "the OpenSSH key is damaged");
    if (!bytes_is(type, "ssh-ed25519"))
        return error_set(err, ST_MALFORMED, "the key is of type %.*s, not Ed25519",
                         BYTES_ARG(type));
    if (!bytes_is(cipher, "none"))
        return refuse_encrypted("ssh-keygen -p -N ''", err);
    if (!bytes_take(&private_part, 8, &skipped) || !take_ssh_string(&private_part, &skipped) ||
        !take_ssh_string(&private_part, &skipped) || !take_ssh_string(&private_part, &secret) ||
        secret.len != 2 * KEY_BYTES)
        return error_set(err, ST_MALFORMED, "the OpenSSH key is damaged");
    enum status st = signer_create(name, secret.ptr, out, err);
    if (st == ST_OK && memcmp(signer_public(*out)->bytes, secret.ptr + KEY_BYTES, KEY_BYTES) != 0) {
        signer_free(*out);
        *out = NULL;
        return error_set(err, ST_MALFORMED, "the OpenSSH key is damaged: its halves disagree");
    }
    return st;
}

static enum status import_pkcs8(struct bytes der, struct bytes name, struct signer **out,
                                struct error *err)
{
    const uint8_t *at = der.ptr;
    PKCS8_PRIV_KEY_INFO *info = d2i_PKCS8_PRIV_KEY_INFO(NULL, &at, (long)der.len);
    EVP_PKEY *key = info != NULL ? EVP_PKCS82PKEY(info) : NULL;
    uint8_t seed[KEY_BYTES];
    size_t len = sizeof seed;
    enum status st;
    if (key != NULL && !EVP_PKEY_is_a(key, "ED25519")) {
        const char *type = EVP_PKEY_get0_type_name(key);
        st = error_set(err, ST_MALFORMED, "the key is of type %s, not Ed25519",
                       type != NULL ? type : "unknown");
    } else if (key == NULL || !EVP_PKEY_get_raw_private_key(key, seed, &len) || len != KEY_BYTES) {
        st = error_set(err, ST_MALFORMED, "the PKCS#8 key is damaged");
    } else {
        st = signer_create(name, seed, out, err);
    }
    sodium_memzero(seed, sizeof seed);
    EVP_PKEY_free(key);
    PKCS8_PRIV_KEY_INFO_free(info);
    return st;
}

static enum status import_block(const char *label, struct bytes data, struct bytes name,
                                struct signer **out, struct error *err)
{
    if (strcmp(label, "OPENSSH PRIVATE KEY") == 0)
        return import_openssh(data, name, out, err);
    if (strcmp(label, "PRIVATE KEY") == 0)
        return import_pkcs8(data, name, out, err);
    if (strcmp(label, "ENCRYPTED PRIVATE KEY") == 0)
        return refuse_encrypted("openssl pkey", err);
    return error_set(err, ST_MALFORMED, "this is a PEM \"%.60s\", not an Ed25519 private key",
                     label);
}

enum status key_import(struct bytes text, struct bytes name, struct signer **out, struct error *err)
{
    *out = NULL;
    if (is_ssh_public_key(text))
        return error_set(err, ST_MALFORMED, "this is an SSH public key; give the private one");
    if (text.len == 0 || text.len > KEY_TEXT_MAX_BYTES)
        return error_set(err, ST_MALFORMED, "this is not a private key");
    BIO *input = BIO_new_mem_buf(text.ptr, (int)text.len);
    char *label = NULL, *headers = NULL;
    uint8_t *data = NULL;
    long len = 0;
    enum status st;
    if (input == NULL || !PEM_read_bio(input, &label, &headers, &data, &len))
        st = error_set(err, ST_MALFORMED, "the PEM block of the key is damaged or cut short");
    else
        st = import_block(label, bytes_of(data, (size_t)len), name, out, err);
    OPENSSL_clear_free(data, (size_t)len);
    OPENSSL_free(label);
    OPENSSL_free(headers);
    BIO_free(input);
    ERR_clear_error();
    return st;
}
