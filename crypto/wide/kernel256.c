/* Sixteen lanes of AES-CBC, and streams of HMAC. */
#include "crypto/wide/vector256.h"

#include "crypto/wide/cbc.h"
#include "crypto/wide/hmac.h"

const struct wide_kernel wide_kernel_256 = {
	.name = "256-bit",
	.needs = CPU_AVX2 | CPU_VAES | CPU_SHA,
	.jobs_a_pass = WIDE_PASS_MAX,
	.encrypt = cbc_encrypt,
	.decrypt = cbc_decrypt,
	.hmac_sha1 = hmac_sha1_streams,
	.hmac_sha256 = hmac_sha256_streams,
};
