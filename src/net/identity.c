#include "net/identity.h"

#include <gnutls/abstract.h>
#include <gnutls/x509.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum { MAX_PEM_BYTES = 1 << 20, SERIAL_BYTES = 16 };

static bool tls_ok(int code, const char *what, Error *error) {
    return code >= 0 || INVALID(error, "%s: %s", what, gnutls_strerror(code));
}

static bool read_pem(Buffer *pem, const char *path, Error *error) {
    return file_read(path, MAX_PEM_BYTES, pem, error) && buffer_append(pem, "", 1, error);
}

static gnutls_datum_t datum_of(const Buffer *pem) {
    return (gnutls_datum_t){pem->data, (unsigned)pem->size - 1};
}

static bool take_fingerprint(Identity *identity, const char *path, Error *error) {
    gnutls_pcert_st certificate;
    gnutls_datum_t pem = datum_of(&identity->certificate), der;
    if (!tls_ok(gnutls_pcert_import_x509_raw(&certificate, &pem, GNUTLS_X509_FMT_PEM, 0), path,
                error))
        return false;
    bool ok =
        tls_ok(gnutls_pubkey_export2(certificate.pubkey, GNUTLS_X509_FMT_DER, &der), path, error);
    if (ok) {
        identity->fingerprint = digest_of(der.data, der.size);
        gnutls_free(der.data);
    }
    gnutls_pcert_deinit(&certificate);
    return ok;
}

/* The HTTP library would only say that it cannot start. */
static bool check_key(const Identity *identity, const char *path, Error *error) {
    gnutls_certificate_credentials_t pair;
    gnutls_datum_t certificate = datum_of(&identity->certificate), key = datum_of(&identity->key);
    if (!tls_ok(gnutls_certificate_allocate_credentials(&pair), path, error))
        return false;
    bool ok =
        tls_ok(gnutls_certificate_set_x509_key_mem(pair, &certificate, &key, GNUTLS_X509_FMT_PEM),
               path, error);
    gnutls_certificate_free_credentials(pair);
    return ok;
}

bool identity_read(Identity *identity, const char *certificate, const char *key, Error *error) {
    return read_pem(&identity->certificate, certificate, error) &&
           take_fingerprint(identity, certificate, error) &&
           (!key || (read_pem(&identity->key, key, error) && check_key(identity, key, error)));
}

/* It is valid at any time, because devices pin it, and many have no clock. */
static bool sign_own_certificate(gnutls_x509_crt_t certificate, gnutls_x509_privkey_t key) {
    char host[HOST_NAME_MAX + 1] = "localhost";
    gethostname(host, sizeof host - 1);
    Digest serial;
    Error ignored;
    return digest_random(&serial, &ignored) && gnutls_x509_crt_set_version(certificate, 3) >= 0 &&
           gnutls_x509_crt_set_serial(certificate, serial.text, SERIAL_BYTES) >= 0 &&
           gnutls_x509_crt_set_dn(certificate, "CN=Cleave", nullptr) >= 0 &&
           gnutls_x509_crt_set_activation_time(certificate, 0) >= 0 &&
           gnutls_x509_crt_set_expiration_time(certificate, (time_t)-1) >= 0 &&
           gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, host,
                                                (unsigned)strlen(host), GNUTLS_FSAN_APPEND) >= 0 &&
           gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, "localhost",
                                                sizeof "localhost" - 1, GNUTLS_FSAN_APPEND) >= 0 &&
           gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_IPADDRESS,
                                                (uint8_t[]){127, 0, 0, 1}, 4,
                                                GNUTLS_FSAN_APPEND) >= 0 &&
           gnutls_x509_crt_set_key(certificate, key) >= 0 &&
           gnutls_x509_crt_sign2(certificate, certificate, key, GNUTLS_DIG_SHA256, 0) >= 0;
}

/* The certificate is written last, so it is there only if its key is. */
static bool create(const char *certificate_path, const char *key_path, Error *error) {
    gnutls_x509_privkey_t key = nullptr;
    gnutls_x509_crt_t certificate = nullptr;
    gnutls_datum_t key_pem = {}, certificate_pem = {};
    bool ok =
        ((gnutls_x509_privkey_init(&key) >= 0 && gnutls_x509_crt_init(&certificate) >= 0 &&
          gnutls_x509_privkey_generate(key, GNUTLS_PK_ECDSA,
                                       GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0) >= 0 &&
          sign_own_certificate(certificate, key) &&
          gnutls_x509_privkey_export2(key, GNUTLS_X509_FMT_PEM, &key_pem) >= 0 &&
          gnutls_x509_crt_export2(certificate, GNUTLS_X509_FMT_PEM, &certificate_pem) >= 0) ||
         FAIL(error, CLEAVE_ERROR_SYSTEM, "cannot make a certificate")) &&
        file_write_secret(key_path, key_pem.data, key_pem.size, error) &&
        file_write(certificate_path, certificate_pem.data, certificate_pem.size, error);
    gnutls_free(key_pem.data);
    gnutls_free(certificate_pem.data);
    gnutls_x509_crt_deinit(certificate);
    gnutls_x509_privkey_deinit(key);
    return ok;
}

bool identity_open(Identity *identity, const char *folder, Error *error) {
    Path certificate, key;
    if (!path_format(&certificate, error, "%s/certificate.pem", folder) ||
        !path_format(&key, error, "%s/key.pem", folder))
        return false;
    if (access(certificate.text, F_OK) != 0) {
        int lock = folder_lock(folder, error);
        if (lock < 0)
            return false;
        bool ok = access(certificate.text, F_OK) == 0 || create(certificate.text, key.text, error);
        close(lock);
        if (!ok)
            return false;
    }
    return identity_read(identity, certificate.text, key.text, error);
}

void identity_free(Identity *identity) {
    buffer_free(&identity->certificate);
    buffer_free(&identity->key);
}
