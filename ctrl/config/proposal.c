/* Proposals for ESP, AH and IKE, in strongSwan's keywords. */
#include <stdio.h>

#include "ctrl/config/sections.h"

#define PROPOSALS_MAX 32
#define PROPOSAL_TEXT_MAX 512

enum proposal_use {
	PROPOSAL_AH = 1,
	PROPOSAL_NEGOTIATED = 2,
};

#define TOO_SMALL "the group is too small to keep a key secret"
#define SUBGROUPS "RFC 8247 advises against the groups of RFC 5114"

static const struct group {
	const char *keyword;
	unsigned number;      /* IANA's */
	const char *weakness; /* NULL unless it needs legacy_algorithms */
} groups[] = {
	// clang-format off
	{"modpnone", 0}, {"modp768", 1, TOO_SMALL}, {"modp1024", 2, TOO_SMALL},
	{"modp1536", 5, TOO_SMALL}, {"modp2048", 14}, {"modp3072", 15}, {"modp4096", 16},
	{"modp6144", 17}, {"modp8192", 18}, {"ecp256", 19}, {"ecp384", 20}, {"ecp521", 21},
	{"modp1024s160", 22, TOO_SMALL}, {"modp2048s224", 23, SUBGROUPS},
	{"modp2048s256", 24, SUBGROUPS}, {"ecp192", 25, TOO_SMALL}, {"ecp224", 26},
	{"ecp224bp", 27}, {"ecp256bp", 28}, {"ecp384bp", 29}, {"ecp512bp", 30}, {"x25519", 31},
	{"curve25519", 31}, {"x448", 32}, {"curve448", 32}, {"mlkem512", 35}, {"mlkem768", 36},
	{"mlkem1024", 37},
	// clang-format on
};

/* What the words of one proposal add up to. The suite has the first of each kind. */
struct tally {
	struct crypto_suite suite;
	unsigned ciphers, combined, integrities, sequence_words, prfs, groups;
	bool has_null;
};

static void require_legacy(struct reader *reader, const struct node *node, const char *what,
			   const char *why)
{
	if (!reader->config->legacy_algorithms)
		reader_fail(reader, node->line,
			    "%s is unsafe: %s; for a peer that has nothing better, set "
			    "legacy_algorithms: true",
			    what, why);
}

static const struct group *find_group(const char *keyword)
{
	for (size_t i = 0; i < COUNT_OF(groups); i++)
		if (!strcmp(keyword, groups[i].keyword))
			return &groups[i];
	return NULL;
}

bool is_group(const char *keyword)
{
	return find_group(keyword);
}

const char *group_by_number(unsigned long number)
{
	for (size_t i = 0; i < COUNT_OF(groups); i++)
		if (number == groups[i].number)
			return groups[i].keyword;
	return NULL;
}

/* RFC 9370: up to seven more key exchanges follow the first, as in ke1_mlkem768. */
static bool is_additional(const char *word)
{
	return !strncmp(word, "ke", 2) && word[2] >= '1' && word[2] <= '7' && word[3] == '_';
}

static bool accept_group(struct reader *reader, const struct node *node, const char *word)
{
	const char *name = is_additional(word) ? word + 4 : word;
	const struct group *group = find_group(strcmp(name, "none") ? name : "modpnone");

	if (group && group->weakness)
		require_legacy(reader, node, group->keyword, group->weakness);
	return group;
}

static void add_cipher(struct reader *reader, const struct node *node, struct tally *tally,
		       const struct cipher_algorithm *cipher)
{
	if (cipher->legacy)
		require_legacy(reader, node, cipher->keyword,
			       cipher->key_length <= 8
				       ? "its 56-bit key can be found by search"
				       : "its 64-bit blocks repeat after a few gigabytes");
	check_known_answers(reader, node, cipher, NULL);
	if (!tally->ciphers++)
		tally->suite.cipher = cipher;
	tally->combined += cipher->icv_length != 0;
	tally->has_null |= !cipher->key_length;
}

static void add_integrity(struct reader *reader, const struct node *node, struct tally *tally,
			  const struct integrity_algorithm *integrity)
{
	if (integrity->legacy)
		require_legacy(reader, node, integrity->keyword,
			       "RFC 8221 rules it out as too weak");
	check_known_answers(reader, node, NULL, integrity);
	if (!tally->integrities++)
		tally->suite.integrity = integrity;
}

static _Noreturn void refuse_word(struct reader *reader, const struct node *node, const char *word,
				  unsigned use)
{
	const char *quoted = reader_quote(reader, word);

	if (use & PROPOSAL_AH)
		reader_fail(reader, node->line,
			    "unknown integrity algorithm%s; AH does not encrypt, and takes a "
			    "proposal such as sha256",
			    quoted);
	if (!(use & PROPOSAL_NEGOTIATED) && accept_group(reader, node, word))
		reader_fail(reader, node->line, "the word%s in the proposal needs an ike: section",
			    quoted);
	reader_fail(reader, node->line,
		    "unknown algorithm%s; proposals are like aes256gcm16, aes128-sha256 or "
		    "chacha20poly1305-esn",
		    quoted);
}

static void add_word(struct reader *reader, const struct node *node, struct tally *tally,
		     const char *word, unsigned use)
{
	const struct cipher_algorithm *cipher = cipher_algorithm_find(word);
	const struct integrity_algorithm *integrity = integrity_algorithm_find(word);

	if (cipher && !(use & PROPOSAL_AH)) {
		add_cipher(reader, node, tally, cipher);
	} else if (integrity) {
		if (integrity->mode == INTEGRITY_AES_GMAC && use & PROPOSAL_NEGOTIATED)
			reader_fail(reader, node->line,
				    "strongSwan cannot make keys for AH with %s; use manual keys, "
				    "or sha256",
				    integrity->keyword);
		add_integrity(reader, node, tally, integrity);
	} else if (!strcmp(word, "esn") || !strcmp(word, "noesn")) {
		tally->suite.esn |= word[0] == 'e';
		tally->sequence_words++;
	} else if (!(use & PROPOSAL_NEGOTIATED) || !accept_group(reader, node, word)) {
		refuse_word(reader, node, word, use);
	}
}

static void check_esp(struct reader *reader, const struct node *node, const struct tally *tally)
{
	if (!tally->ciphers)
		reader_fail(reader, node->line,
			    "the proposal has no cipher; for integrity alone, write null-sha256");
	if (tally->combined && tally->combined < tally->ciphers)
		reader_fail(reader, node->line,
			    "ciphers with and without their own integrity need separate proposals");
	if (tally->combined || tally->integrities)
		return;
	if (tally->has_null)
		reader_fail(reader, node->line,
			    "the null cipher without an integrity algorithm protects nothing");
	require_legacy(reader, node, "ESP without integrity",
		       "packets can be altered unnoticed, and decrypted that way (add -sha256)");
}

static struct crypto_suite parse_proposal(struct reader *reader, const struct node *node,
					  const char *text, unsigned use)
{
	char words[PROPOSAL_TEXT_MAX], *rest;
	struct tally tally = {.suite.cipher = cipher_algorithm_find("null")};

	if (snprintf(words, sizeof(words), "%s", text) >= (int)sizeof(words))
		reader_expected(reader, node, "shorter than %d characters", PROPOSAL_TEXT_MAX);
	/* A key cut at its dashes would pass for short words. */
	reader->secret = strspn(text, "0123456789abcdefx-") >= 16;
	for (char *word = strtok_r(words, "-", &rest); word; word = strtok_r(NULL, "-", &rest))
		add_word(reader, node, &tally, word, use);
	reader->secret = false;
	if (!(use & PROPOSAL_AH))
		check_esp(reader, node, &tally);
	else if (!tally.integrities)
		reader_fail(reader, node->line, "AH needs an integrity algorithm, such as sha256");
	if (!(use & PROPOSAL_NEGOTIATED)) {
		if (tally.ciphers > 1 || tally.integrities > 1 || tally.sequence_words > 1)
			reader_fail(
				reader, node->line,
				"manual keys take one algorithm of each kind; only IKE can choose");
		if (tally.combined && tally.integrities)
			reader_fail(reader, node->line, "%s has its own integrity check; remove %s",
				    tally.suite.cipher->keyword, tally.suite.integrity->keyword);
	}
	if (tally.combined)
		tally.suite.integrity = NULL;
	return tally.suite;
}

/* A list becomes one text with commas, as strongSwan writes it, after one byte for the use. */
static char *join_proposals(struct reader *reader, const struct node *node, unsigned use)
{
	uint32_t count = node_count(reader, node, PROPOSALS_MAX);
	const char *lists[PROPOSALS_MAX];
	size_t size = 2;

	for (uint32_t i = 0; i < count; i++) {
		lists[i] =
			respell_proposals(reader, node_item(node, i),
					  use & PROPOSAL_AH ? PROPOSAL_FOR_AH : PROPOSAL_FOR_ESP);
		size += strlen(lists[i]);
	}
	char *joined = reader_scratch(reader, size, 1), *end = joined;

	*end++ = '0' + use;
	for (uint32_t i = 0; i < count; i++)
		end = stpcpy(end, lists[i]);
	return joined;
}

static const struct config_protocol *parse_proposals(struct reader *reader, const struct node *node,
						     char *joined, unsigned use)
{
	struct config_protocol *parsed = reader_scratch(reader, 1, sizeof(*parsed));
	struct config_proposal proposals[PROPOSALS_MAX];
	uint32_t count = 0;
	char *rest;

	for (char *text = strtok_r(joined, ", ", &rest); text; text = strtok_r(NULL, ", ", &rest)) {
		if (count == PROPOSALS_MAX)
			reader_expected(reader, node, "a list of at most %d", PROPOSALS_MAX);
		proposals[count].suite = parse_proposal(reader, node, text, use);
		proposals[count++].text = reader_keep_text(reader, "%s", text);
		parsed->proposal_text =
			reader_keep_text(reader, "%s%s,", parsed->proposal_text ?: "", text);
	}
	if (count != 1 && !(use & PROPOSAL_NEGOTIATED))
		reader_fail(reader, node->line, "manual keys take exactly one proposal");
	parsed->proposals = reader_keep(reader, count, sizeof(*proposals));
	parsed->proposal_count = count;
	memcpy(parsed->proposals, proposals, count * sizeof(*proposals));
	return parsed;
}

/* Tunnels with the same proposals share them. */
void read_proposals(struct reader *reader, const struct node *node, void *field)
{
	struct config_protocol *protocol = reader->target;
	unsigned use = (protocol == &reader->tunnel->ah ? PROPOSAL_AH : 0) |
		       (reader->tunnel->ike ? PROPOSAL_NEGOTIATED : 0);

	refuse_no_value(reader, node);
	char *joined = join_proposals(reader, node, use);
	const void **place = lookup_place(reader, &reader->proposals, joined, strlen(joined));

	if (!*place)
		*place = parse_proposals(reader, node, joined + 1, use);
	const struct config_protocol *parsed = *place;

	protocol->proposals = parsed->proposals;
	protocol->proposal_count = parsed->proposal_count;
	*(const char **)field = parsed->proposal_text;
}

static void add_ike_word(struct reader *reader, const struct node *node, struct tally *tally,
			 const char *word)
{
	struct config_ike *ike = reader->target;
	bool prf = !strncmp(word, "prf", 3);
	const struct cipher_algorithm *cipher = cipher_algorithm_find(word);
	const struct integrity_algorithm *hash = integrity_algorithm_find(prf ? word + 3 : word);

	if (cipher && cipher->mode != CIPHER_NULL && cipher->mode != CIPHER_AES_GMAC) {
		if (cipher->legacy)
			require_legacy(reader, node, cipher->keyword,
				       "RFC 8247 advises against it");
		tally->ciphers++;
		tally->combined += cipher->icv_length != 0;
	} else if (hash && hash->mode != INTEGRITY_AES_GMAC) {
		if (hash->legacy)
			require_legacy(reader, node, hash->keyword, "RFC 8247 rules it out");
		++*(prf ? &tally->prfs : &tally->integrities);
	} else if (strcmp(word, "modpnone") != 0 && accept_group(reader, node, word)) {
		tally->groups += !is_additional(word);
		if (!ike->first_group && !is_additional(word))
			ike->first_group = reader_keep_text(reader, "%s", word);
	} else {
		reader_fail(reader, node->line,
			    "unknown algorithm%s; IKE's proposals are like aes256-sha256-modp2048 "
			    "or aes256gcm16-prfsha384-ecp384",
			    reader_quote(reader, word));
	}
}

static void check_ike_proposal(struct reader *reader, const struct node *node, char *text)
{
	struct tally tally = {};
	char *rest;

	for (char *word = strtok_r(text, "-", &rest); word; word = strtok_r(NULL, "-", &rest))
		add_ike_word(reader, node, &tally, word);
	if (!tally.ciphers)
		reader_fail(reader, node->line, "IKE's proposal needs a cipher, such as aes256");
	if (tally.combined && tally.combined < tally.ciphers)
		reader_fail(reader, node->line,
			    "ciphers with and without their own integrity need separate proposals");
	if (!tally.integrities && !(tally.combined && tally.prfs))
		reader_fail(reader, node->line, "IKE's proposal needs a hash, such as %s",
			    tally.combined ? "prfsha256" : "sha256");
	if (!tally.groups)
		reader_fail(reader, node->line, "IKE's proposal needs a group, such as ecp256");
}

void read_ike_proposals(struct reader *reader, const struct node *node, void *field)
{
	char joined[PROPOSALS_TEXT_MAX] = "", *end = joined, *rest;

	refuse_no_value(reader, node);
	uint32_t count = node_count(reader, node, PROPOSALS_MAX);

	for (uint32_t i = 0; i < count; i++) {
		char *list = respell_proposals(reader, node_item(node, i), PROPOSAL_FOR_IKE);

		if (strlen(list) + 2 > (size_t)(joined + sizeof(joined) - end))
			reader_expected(reader, node, "shorter than %d characters in all",
					PROPOSALS_TEXT_MAX);
		for (char *text = strtok_r(list, ", ", &rest); text;
		     text = strtok_r(NULL, ", ", &rest)) {
			end = stpcpy(stpcpy(end, text), ",");
			check_ike_proposal(reader, node_item(node, i), text);
		}
	}
	if (!*joined)
		reader_expected(reader, node, "one proposal or more");
	*(const char **)field = reader_keep_text(reader, "%s", joined);
}

json_t *write_proposals(const struct value *value)
{
	const char *text = *(const char *const *)value->field;
	json_t *list = json_array();

	for (; text && *text; text = strchr(text, ',') + 1)
		json_array_append_new(list, json_stringn(text, strcspn(text, ",")));
	return list;
}
