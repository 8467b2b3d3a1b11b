/* Sixteen lanes of AES-CBC, and four streams of SHA-1. */
#include "crypto/wide/vector256.h"

#include "crypto/wide/cbc.h"
#include "crypto/wide/sha1.h"

const struct wide_kernel wide_kernel_256 = {
	.name = "256-bit",
	.needs = CPU_AVX2 | CPU_VAES | CPU_SHA,
	.jobs_a_pass = WIDE_PASS_MAX,
	.encrypt = cbc_encrypt,
	.decrypt = cbc_decrypt,
	.hmac = hmac_sha1_streams,
};
