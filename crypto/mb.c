#include "crypto/mb.h"

const IMB_CIPHER_MODE mb_cipher_modes[] = {
	[CIPHER_NULL] = IMB_CIPHER_NULL,
	[CIPHER_AES_CCM] = IMB_CIPHER_CCM,
	[CIPHER_CHACHA20_POLY1305] = IMB_CIPHER_CHACHA20_POLY1305,
	[CIPHER_AES_CBC] = IMB_CIPHER_CBC,
	[CIPHER_AES_CTR] = IMB_CIPHER_CNTR,
	[CIPHER_DES_CBC] = IMB_CIPHER_DES,
	[CIPHER_3DES_CBC] = IMB_CIPHER_DES3,
};

const IMB_HASH_ALG mb_hash_algorithms[] = {
	[INTEGRITY_HMAC_MD5] = IMB_AUTH_MD5,
	[INTEGRITY_HMAC_SHA1] = IMB_AUTH_HMAC_SHA_1,
	[INTEGRITY_HMAC_SHA256] = IMB_AUTH_HMAC_SHA_256,
	[INTEGRITY_HMAC_SHA384] = IMB_AUTH_HMAC_SHA_384,
	[INTEGRITY_HMAC_SHA512] = IMB_AUTH_HMAC_SHA_512,
	[INTEGRITY_AES_XCBC] = IMB_AUTH_AES_XCBC,
};

bool mb_runs_on_this_cpu(void)
{
	return (imb_get_feature_flags() & IMB_CPUFLAGS_SSE) == IMB_CPUFLAGS_SSE;
}

IMB_MGR *mb_manager_create(bool narrow)
{
	IMB_MGR *manager = mb_runs_on_this_cpu() ? alloc_mb_mgr(0) : NULL;

	if (!manager)
		return NULL;
	if (narrow)
		init_mb_mgr_sse(manager);
	else
		init_mb_mgr_auto(manager, NULL);
	if (manager->imb_errno) {
		free_mb_mgr(manager);
		return NULL;
	}
	return manager;
}

static void manager_destroy(IMB_MGR *manager)
{
	if (!manager)
		return;
	imb_clear_mem(manager, imb_get_mb_mgr_size());
	free_mb_mgr(manager);
}

bool mb_engine_init(struct mb_engine *mb)
{
	mb->widest = mb_manager_create(false);
	mb->narrow = mb_manager_create(true);
	return mb->widest && mb->narrow;
}

void mb_engine_free(struct mb_engine *mb)
{
	manager_destroy(mb->widest);
	manager_destroy(mb->narrow);
}

const char *mb_instruction_set(const IMB_MGR *manager)
{
	switch (manager->used_arch) {
	case IMB_ARCH_AVX512:
		return "AVX-512";
	case IMB_ARCH_AVX2:
		return "AVX2";
	case IMB_ARCH_SSE:
		return "SSE";
	default: /* ipsec-mb 2 has no name for it */
		return "AVX";
	}
}

void mb_submit_each(IMB_MGR *manager, const IMB_JOB *jobs, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		*IMB_GET_NEXT_JOB(manager) = jobs[i];
		IMB_SUBMIT_JOB_NOCHECK(manager);
	}
	while (IMB_FLUSH_JOB(manager))
		;
}
