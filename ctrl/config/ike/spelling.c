/* Proposals as ipsec.conf, swanctl.conf and libreswan write them, put into strongSwan's keywords.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "ctrl/config/sections.h"

#define WORD_MAX 64
#define SEPARATORS "-;+"

/* strongSwan's "default", less what needs legacy_algorithms or is not implemented here. */
#define GROUPS                                                                           \
	"ecp256-x25519-ecp384-ecp521-ecp256bp-ecp384bp-ecp512bp-x448-modp3072-modp4096-" \
	"modp6144-modp8192-modp2048"
#define HASHES "sha256-sha384-sha512-sha1-aesxcbc"
#define COMBINED "aes256gcm16-aes192gcm16-aes128gcm16-chacha20poly1305"
#define SEPARATE "aes256-aes192-aes128-" HASHES

static const char *const defaults[] = {
	[PROPOSAL_FOR_IKE] = COMBINED "-" HASHES "-" GROUPS "," SEPARATE "-" GROUPS,
	[PROPOSAL_FOR_ESP] = COMBINED "-" GROUPS "," SEPARATE "-" GROUPS "," COMBINED "," SEPARATE,
	[PROPOSAL_FOR_AH] = HASHES "-" GROUPS "," HASHES,
};

static const char *const synonyms[][2] = {
	// clang-format off
	{"sha2", "sha256"}, {"sha2_256", "sha256"}, {"sha2_384", "sha384"}, {"sha2_512", "sha512"},
	{"sha2_256_128", "sha256"}, {"sha2_384_192", "sha384"}, {"sha2_512_256", "sha512"},
	{"sha1_96", "sha1"}, {"md5_96", "md5"}, {"aes_xcbc", "aesxcbc"}, {"aes_xcbc_96", "aesxcbc"},
	{"aes128_xcbc", "aesxcbc"}, {"3des_cbc", "3des"}, {"chacha20_poly1305", "chacha20poly1305"},
	{"ecp_256", "ecp256"}, {"ecp_384", "ecp384"}, {"ecp_521", "ecp521"}, {"none", "modpnone"},
	{"ml_kem_512", "mlkem512"}, {"ml_kem_768", "mlkem768"}, {"ml_kem_1024", "mlkem1024"},
	// clang-format on
};

/* libreswan puts the key's size last, and without one offers both usual sizes. */
static const char *const aes_modes[][2] = {
	// clang-format off
	{"aes_gcm_16", "gcm16"}, {"aes_gcm_12", "gcm12"}, {"aes_gcm_8", "gcm8"},
	{"aes_gcm_c", "gcm16"}, {"aes_gcm_b", "gcm12"}, {"aes_gcm_a", "gcm8"}, {"aes_gcm", "gcm16"},
	{"aes_ccm_16", "ccm16"}, {"aes_ccm_12", "ccm12"}, {"aes_ccm_8", "ccm8"},
	{"aes_ccm_c", "ccm16"}, {"aes_ccm_b", "ccm12"}, {"aes_ccm_a", "ccm8"}, {"aes_ccm", "ccm16"},
	{"aes_ctr", "ctr"}, {"aesctr", "ctr"}, {"aes_cbc", ""}, {"aes_", ""},
	{"null_auth_aes_gmac", "gmac"}, {"aes_gmac", "gmac"},
	// clang-format on
};

static bool respell_aes(const char *word, char keyword[WORD_MAX])
{
	for (size_t i = 0; i < COUNT_OF(aes_modes); i++) {
		const char *mode = aes_modes[i][1];
		size_t length = strlen(aes_modes[i][0]);

		if (strncmp(word, aes_modes[i][0], length) != 0)
			continue;
		const char *size = word + length + (word[length] == '_');

		if (!*size)
			return snprintf(keyword, WORD_MAX, "aes256%s-aes128%s", mode, mode);
		if (!strcmp(size, "128") || !strcmp(size, "192") || !strcmp(size, "256"))
			return snprintf(keyword, WORD_MAX, "aes%s%s", size, mode);
	}
	return false;
}

/* Returns the word itself if there is no other spelling. */
static const char *respell(const char *word, char keyword[WORD_MAX])
{
	const char *bare = strncmp(word, "hmac_", 5) ? word : word + 5;

	for (size_t i = 0; i < COUNT_OF(synonyms); i++)
		if (!strcmp(bare, synonyms[i][0]))
			return synonyms[i][1];
	if (!strncmp(word, "dh", 2) && word[2] && !word[2 + strspn(word + 2, "0123456789")])
		return group_by_number(strtoul(word + 2, NULL, 10)) ?: word;
	if (!strncmp(word, "addke", 5) && isdigit((unsigned char)word[5]) && word[6] == '=') {
		snprintf(keyword, WORD_MAX, "ke%c_%s", word[5],
			 respell(word + 7, (char[WORD_MAX]){}));
		return keyword;
	}
	return respell_aes(word, keyword) ? keyword : bare;
}

static bool begins_with_algorithm(const char *text)
{
	char word[WORD_MAX], keyword[WORD_MAX];

	snprintf(word, sizeof(word), "%.*s", (int)strcspn(text, SEPARATORS), text);
	return respell(word, keyword) != word || cipher_algorithm_find(word) ||
	       integrity_algorithm_find(word);
}

static void write_proposal(FILE *out, char *text, enum proposal_kind kind)
{
	bool libreswan = false, combined = false, has_hash = false, has_group = false;
	const char *dash = "";
	char keyword[WORD_MAX], *rest;

	for (char *word = strtok_r(text, SEPARATORS, &rest); word;
	     word = strtok_r(NULL, SEPARATORS, &rest)) {
		const char *name = respell(word, keyword);
		bool prf = !strncmp(name, "prf", 3);

		/* After a combined mode, libreswan says that there is no other integrity check. */
		if (combined && !has_group &&
		    (!strcmp(word, "null") || (libreswan && !strcmp(word, "none"))))
			continue;
		if (prf && kind != PROPOSAL_FOR_IKE) /* charon passes over it too */
			continue;
		libreswan |= name != word;
		combined |= strstr(name, "gcm") || strstr(name, "ccm") || strstr(name, "gmac") ||
			    strstr(name, "poly");
		has_hash |= prf || integrity_algorithm_find(name);
		has_group |= is_group(name);
		fprintf(out, "%s%s", dash, name);
		dash = "-";
	}
	/* It also takes what is left out from its defaults. */
	if (libreswan && kind == PROPOSAL_FOR_IKE)
		fprintf(out, "%s%s", has_hash ? "" : "-sha512-sha256", has_group ? "" : "-" GROUPS);
	else if (libreswan && !combined && !has_hash)
		fputs("-sha512-sha256-sha1", out);
}

char *respell_proposals(struct reader *reader, const struct node *node, enum proposal_kind kind)
{
	char *list = node_lower_case(reader, node), *rest;
	char respelt[PROPOSALS_TEXT_MAX + 1] = "";
	FILE *out = fmemopen(respelt, sizeof(respelt), "w");

	if (!out)
		reader_fail(reader, node->line, "not enough memory to read the file");
	setbuf(out, NULL);
	/* "!" forbade ipsec.conf to add defaults, and none are added here. */
	for (char *text = strtok_r(list, ", !", &rest); text; text = strtok_r(NULL, ", !", &rest)) {
		if (!strcmp(text, "default"))
			fputs(defaults[kind], out);
		else if (begins_with_algorithm(text))
			write_proposal(out, text, kind);
		else
			fputs(text, out); /* whole, in case it is a mistaken key */
		fputc(',', out);
	}
	fclose(out);
	size_t length = strlen(respelt);

	if (length >= PROPOSALS_TEXT_MAX)
		reader_expected(reader, node, "shorter than %d characters in all",
				PROPOSALS_TEXT_MAX);
	return memcpy(reader_scratch(reader, length + 1, 1), respelt, length + 1);
}
