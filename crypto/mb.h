/* Runs jobs on Intel ipsec-mb. In each call, all jobs are of one group. */
#pragma once

#include <intel-ipsec-mb.h>

#include "crypto/key.h"

/* Picks among ipsec-mb's functions prefix128suffix, prefix192suffix and prefix256suffix. */
#define FOR_AES_KEY(length, prefix, suffix)     \
	((length) == 16	  ? prefix##128##suffix \
	 : (length) == 24 ? prefix##192##suffix \
			  : prefix##256##suffix)

struct mb_engine {
	IMB_MGR *widest;
	IMB_MGR *narrow; /* SSE: few lanes, and the SHA instructions where the CPU has them */
	IMB_JOB jobs[CRYPTO_BATCH_MAX];
	alignas(16) uint8_t nonces[CRYPTO_BATCH_MAX][16];
	uint8_t associated[CRYPTO_BATCH_MAX][16];
	uint8_t computed[CRYPTO_BATCH_MAX][CRYPTO_ICV_MAX];
	uint8_t received[CRYPTO_BATCH_MAX][CRYPTO_ICV_MAX];
};

/* By enum cipher_mode and enum integrity_mode, for those that run as jobs. */
extern const IMB_CIPHER_MODE mb_cipher_modes[];
extern const IMB_HASH_ALG mb_hash_algorithms[];

static inline IMB_MGR *mb_manager(const struct mb_engine *mb, const struct crypto_key *key)
{
	return key->sse_only ? mb->narrow : mb->widest;
}

static inline void mb_use_mac_key(IMB_JOB *work, const struct crypto_key *key,
				  enum integrity_mode mode)
{
	if (mode == INTEGRITY_AES_XCBC) {
		const struct xcbc_schedule *xcbc = key_mac(key);

		work->u.XCBC._k1_expanded = xcbc->k1;
		work->u.XCBC._k2 = xcbc->k2;
		work->u.XCBC._k3 = xcbc->k3;
	} else {
		const uint8_t *states = key_mac(key);

		work->u.HMAC._hashed_auth_key_xor_ipad = states;
		work->u.HMAC._hashed_auth_key_xor_opad = states + hmac_state_size(mode);
	}
}

bool mb_runs_on_this_cpu(void);
/* NULL if memory is short or the CPU cannot run it. */
IMB_MGR *mb_manager_create(bool narrow);
/* False as above. Free it even then. */
bool mb_engine_init(struct mb_engine *mb);
/* Wipes the key schedules left in its lanes. */
void mb_engine_free(struct mb_engine *mb);
const char *mb_instruction_set(const IMB_MGR *manager);
/* For the algorithms that have no burst call. Finishes the jobs. */
void mb_submit_each(IMB_MGR *manager, const IMB_JOB *jobs, unsigned count);

/* Any suite. CBC's IVs are already in the packets. */
void mb_seal(struct mb_engine *mb, struct crypto_job *const *jobs, unsigned count);
/* Any suite. Reorders jobs. */
void mb_open(struct mb_engine *mb, struct crypto_job **jobs, unsigned count);
/* GCM, GMAC, CCM and ChaCha20-Poly1305. Wipes a decrypted payload that is not authentic. */
void mb_combined(struct mb_engine *mb, struct crypto_job *const *jobs, unsigned count,
		 enum crypto_direction direction);
