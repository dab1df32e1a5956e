/* OpenSSL's assembly. The first round only sets the library up, which takes millions of steps. */
#include <openssl/bn.h>
#include <openssl/evp.h>

static unsigned char input[640] = {1};
static unsigned char output[1024];

static const char *const digest_names[] = {"MD5", "SHA1", "SHA256", "SHA512", "SHA3-256"};
static const char *const cipher_names[] = {"AES-128-CBC", "AES-256-GCM",      "AES-128-CTR",
                                           "AES-128-OCB", "CAMELLIA-128-CBC", "ChaCha20-Poly1305"};

static int exponentiate(void)
{
    BN_CTX *context = BN_CTX_new();
    BIGNUM *result = BN_new();
    BIGNUM *exponent = BN_new();
    BIGNUM *modulus = BN_get_rfc3526_prime_1536(NULL);
    BN_set_word(exponent, 11);
    int done = BN_mod_exp_mont(result, exponent, exponent, modulus, context, NULL) &&
               BN_mod_sqr(result, result, modulus, context);
    BN_free(result);
    BN_free(exponent);
    BN_free(modulus);
    BN_CTX_free(context);
    return done;
}

static int compute(void)
{
    int done = exponentiate();
    for (size_t i = 0; i < sizeof digest_names / sizeof *digest_names; i++)
        done &= EVP_Q_digest(NULL, digest_names[i], NULL, input, sizeof input, output, NULL);
    for (size_t i = 0; i < sizeof cipher_names / sizeof *cipher_names; i++) {
        EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
        int size;
        done &= EVP_EncryptInit(context, EVP_get_cipherbyname(cipher_names[i]), input, input) &&
                EVP_EncryptUpdate(context, output, &size, input, sizeof input) &&
                EVP_EncryptFinal(context, output, &size);
        EVP_CIPHER_CTX_free(context);
    }
    return done;
}

__attribute__((noinline)) void second_round(void)
{
    _Exit(!compute());
}

int main(void)
{
    if (compute())
        second_round();
    return 1;
}
