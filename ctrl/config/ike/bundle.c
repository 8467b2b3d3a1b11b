#include "ctrl/config/ike/bundle.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <pthread.h>

#include "ctrl/config/ike/private.h"

#define BUNDLE_FILES_MAX 256
#define DAMAGED "is damaged: a block of it cannot be read"

/* Each take_ function returns what is wrong with the file, or NULL. */

static const char *locked(const char *passphrase)
{
	return passphrase ? "is encrypted, and the passphrase does not open it"
			  : "is encrypted; give its passphrase or passphrase_file";
}

static void add_certificate(struct bundle *bundle, X509 *certificate)
{
	X509_add_cert(bundle->certificates, certificate,
		      X509_ADD_FLAG_UP_REF | X509_ADD_FLAG_NO_DUP);
}

static OSSL_PROVIDER *old_ciphers;

static void unload_old_ciphers(void)
{
	OSSL_PROVIDER_unload(old_ciphers);
}

/* Windows, and OpenSSL before 3.0, wrap keys in DES and PKCS#12's certificates in RC2. */
static void load_old_ciphers(void)
{
	old_ciphers = OSSL_PROVIDER_try_load(NULL, "legacy", true);
	if (old_ciphers)
		atexit(unload_old_ciphers);
}

static const char *take_pkcs12(struct bundle *bundle, PKCS12 *store, const char *passphrase)
{
	STACK_OF(X509) *others = NULL;
	EVP_PKEY *key = NULL;
	X509 *own = NULL;

	bool opened = PKCS12_parse(store, passphrase, &key, &own, &others) ||
		      PKCS12_parse(store, NULL, &key, &own, &others);

	if (key)
		sk_EVP_PKEY_push(bundle->keys, key);
	if (own)
		add_certificate(bundle, own);
	for (int i = 0; i < sk_X509_num(others); i++)
		add_certificate(bundle, sk_X509_value(others, i));
	X509_free(own);
	sk_X509_pop_free(others, X509_free);
	PKCS12_free(store);
	if (opened)
		return NULL;
	return passphrase ? "is PKCS#12, and the passphrase does not open it"
			  : "is encrypted PKCS#12; give its passphrase or passphrase_file";
}

static const char *take_pkcs7(struct bundle *bundle, PKCS7 *message)
{
	const PKCS7_SIGNED *content = PKCS7_type_is_signed(message) ? message->d.sign : NULL;

	for (int i = 0; content && i < sk_X509_num(content->cert); i++)
		add_certificate(bundle, sk_X509_value(content->cert, i));
	while (content && sk_X509_CRL_num(content->crl) > 0)
		sk_X509_CRL_push(bundle->lists, sk_X509_CRL_shift(content->crl));
	PKCS7_free(message);
	return NULL;
}

static const char *take_encrypted_key(struct bundle *bundle, X509_SIG *sealed,
				      const char *passphrase)
{
	PKCS8_PRIV_KEY_INFO *opened = PKCS8_decrypt(sealed, passphrase ?: "", -1);
	EVP_PKEY *key = EVP_PKCS82PKEY(opened);

	if (key)
		sk_EVP_PKEY_push(bundle->keys, key);
	PKCS8_PRIV_KEY_INFO_free(opened);
	X509_SIG_free(sealed);
	return key ? NULL : locked(passphrase);
}

/* One object, of whatever kind its DER turns out to be. Moves *at past it. */
static const char *take_der(struct bundle *bundle, const uint8_t **at, const uint8_t *end,
			    const char *passphrase)
{
	long length = end - *at;
	void *object;

	if ((object = d2i_X509(NULL, at, length))) {
		add_certificate(bundle, object);
		X509_free(object);
	} else if ((object = d2i_X509_CRL(NULL, at, length))) {
		sk_X509_CRL_push(bundle->lists, object);
	} else if ((object = d2i_PKCS12(NULL, at, length))) {
		return take_pkcs12(bundle, object, passphrase);
	} else if ((object = d2i_PKCS7(NULL, at, length))) {
		return take_pkcs7(bundle, object);
	} else if ((object = d2i_X509_SIG(NULL, at, length))) {
		return take_encrypted_key(bundle, object, passphrase);
	} else if ((object = d2i_AutoPrivateKey(NULL, at, length))) {
		sk_EVP_PKEY_push(bundle->keys, object);
	}
	return object ? NULL : DAMAGED;
}

/* Without a callback, OpenSSL would ask at the terminal. */
static int give_passphrase(char *buffer, int size, int writing, void *passphrase)
{
	(void)writing;
	return passphrase && snprintf(buffer, size, "%s", (char *)passphrase) < size
		       ? (int)strlen(buffer)
		       : -1;
}

static const char *take_block(struct bundle *bundle, const char *label, char *header, uint8_t *der,
			      long length, const char *passphrase)
{
	const uint8_t *at = der;
	EVP_CIPHER_INFO cipher;

	if (strstr(label, "PARAMETERS") || strstr(label, "REQUEST") || strstr(label, "PUBLIC"))
		return NULL;
	if (strstr(label, "OPENSSH"))
		return "is in OpenSSH's own form; `ssh-keygen -p -m PEM` converts it";
	if (!PEM_get_EVP_CIPHER_INFO(header, &cipher))
		return DAMAGED;
	if (!PEM_do_header(&cipher, der, &length, give_passphrase, (void *)passphrase))
		return locked(passphrase);
	const char *fault = take_der(bundle, &at, der + length, passphrase);

	return fault && cipher.cipher ? locked(passphrase) : fault;
}

static size_t count_blocks(const struct config_bytes *file)
{
	const char *at = file->data, *end = at + file->length;
	size_t count = 0;

	for (; (at = memmem(at, end - at, "-----BEGIN ", 11)); at++)
		count++;
	return count;
}

/* `cat` joins two blocks on one line if the first file has no last line end. */
static BIO *part_blocks(const struct config_bytes *file)
{
	static const char joint[] = "----------BEGIN ";
	const char *at = file->data, *end = at + file->length;
	BIO *text = BIO_new(BIO_s_mem());

	for (const char *next; (next = memmem(at, end - at, joint, strlen(joint))); at = next + 5) {
		BIO_write(text, at, next + 5 - at);
		BIO_puts(text, "\n");
	}
	BIO_write(text, at, end - at);
	return text;
}

/* OpenSSL passes over a block that is indented or cut short, so count them. */
static const char *take_pem(struct bundle *bundle, const struct config_bytes *file, size_t blocks,
			    const char *passphrase)
{
	BIO *text = part_blocks(file);
	const char *fault = NULL;
	char *label, *header;
	uint8_t *der;
	long length;

	for (; !fault && PEM_read_bio(text, &label, &header, &der, &length); blocks--) {
		fault = take_block(bundle, label, header, der, length, passphrase);
		OPENSSL_free(label);
		OPENSSL_free(header);
		OPENSSL_clear_free(der, length);
	}
	BIO_free(text);
	return fault ?: blocks ? DAMAGED : NULL;
}

static const char *take_file(struct bundle *bundle, const struct config_bytes *file,
			     const char *passphrase)
{
	const uint8_t *at = (const uint8_t *)file->data, *end = at + file->length;
	size_t blocks = count_blocks(file);
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const char *fault = NULL;

	pthread_once(&once, load_old_ciphers);
	if (blocks)
		return take_pem(bundle, file, blocks, passphrase);
	while (!fault && at < end && *at == (V_ASN1_SEQUENCE | V_ASN1_CONSTRUCTED))
		fault = take_der(bundle, &at, end, passphrase);
	if (at == (const uint8_t *)file->data && !fault)
		return "holds no certificate, key or list in PEM, DER or PKCS#12";
	return fault;
}

static void fill(struct reader *reader, const struct node *node, struct bundle *bundle,
		 struct config_files *files, const char *passphrase)
{
	files->paths = reader_keep(reader, files->count, sizeof(*files->paths));
	for (uint32_t i = 0; i < files->count; i++) {
		const struct node *item = node_item(node, i);
		int keys = sk_EVP_PKEY_num(bundle->keys);
		struct config_bytes file = {};
		uint8_t digests[2][CONFIG_DIGEST_LENGTH];
		bool found = read_credential_file(reader, item, &file);

		files->paths[i] = file.path;
		bundle->unread |= !found;
		if (!found)
			continue;
		memcpy(digests[0], files->digest, CONFIG_DIGEST_LENGTH);
		SHA256((const uint8_t *)file.data, file.length, digests[1]);
		SHA256(*digests, sizeof(digests), files->digest);
		const char *fault = take_file(bundle, &file, passphrase);

		ERR_clear_error();
		if (fault)
			reader_fail(reader, item->line, "the file of %s %s", reader->key->name,
				    fault);
		if (sk_EVP_PKEY_num(bundle->keys) > keys)
			note_secret_file(reader, item->line, file.path);
	}
}

/* What tells one bundle from another: the paths, and the passphrase that opens them. */
static const void **place_of(struct reader *reader, const struct node *node, uint32_t count,
			     const char *passphrase)
{
	const char *paths[BUNDLE_FILES_MAX];
	size_t size = strlen(passphrase) + 1;

	for (uint32_t i = 0; i < count; i++) {
		read_path(reader, node_item(node, i), &paths[i]);
		size += strlen(paths[i]) + 1;
	}
	char *name = reader_scratch(reader, size, 1), *end = stpcpy(name, passphrase);

	for (uint32_t i = 0; i < count; i++)
		end = stpcpy(end + 1, paths[i]);
	return lookup_place(reader, &reader->bundle_names, name, size);
}

void read_bundle(struct reader *reader, const struct node *node, void *field)
{
	const char *passphrase = ((const struct config_ike *)reader->target)->passphrase.data;

	refuse_no_value(reader, node);
	uint32_t count = node_count(reader, node, BUNDLE_FILES_MAX);

	if (!count)
		reader_expected(reader, node, "one file or more");
	const void **place = place_of(reader, node, count, passphrase ?: "");

	if (!*place) {
		struct config_files *files = reader_keep(reader, 1, sizeof(*files));
		struct bundle *bundle = reader_scratch(reader, 1, sizeof(*bundle));

		*bundle = (struct bundle){
			files, .certificates = sk_X509_new_null(), .lists = sk_X509_CRL_new_null(),
			.keys = sk_EVP_PKEY_new_null(), .older = reader->newest_bundle};
		reader->newest_bundle = bundle;
		*lookup_place(reader, &reader->bundles, &files, sizeof(files)) = bundle;
		files->count = count;
		fill(reader, node, bundle, files, passphrase);
		*place = files;
	}
	*(const struct config_files **)field = *place;
}

struct bundle *bundle_of(const struct reader *reader, const struct config_files *files)
{
	return (struct bundle *)lookup_find(&reader->bundles, &files, sizeof(files));
}

void release_bundles(struct reader *reader)
{
	for (struct bundle *each = reader->newest_bundle; each; each = each->older) {
		sk_X509_pop_free(each->certificates, X509_free);
		sk_X509_CRL_pop_free(each->lists, X509_CRL_free);
		sk_EVP_PKEY_pop_free(each->keys, EVP_PKEY_free);
	}
}

json_t *write_bundle(const struct value *value)
{
	const struct config_files *files = *(const struct config_files *const *)value->field;

	if (files->count == 1)
		return json_string(*files->paths);
	json_t *list = json_array();

	for (uint32_t i = 0; i < files->count; i++)
		json_array_append_new(list, json_string(files->paths[i]));
	return list;
}

bool same_bundle(const struct value *a, const struct value *b)
{
	const struct config_files *x = *(const struct config_files *const *)a->field;
	const struct config_files *y = *(const struct config_files *const *)b->field;
	bool same = x->count == y->count && !memcmp(x->digest, y->digest, sizeof(x->digest));

	for (uint32_t i = 0; same && i < x->count; i++)
		same = paths_equal(x->paths[i], y->paths[i]);
	return same;
}
