/* For CPUs with the SHA instructions but no VAES: eight lanes of AES-CBC, and streams of HMAC. */
#include "crypto/wide/vector128.h"

#include "crypto/wide/cbc.h"
#include "crypto/wide/hmac.h"

const struct wide_kernel wide_kernel_128_sha = {
	.name = "128-bit SHA-NI",
	.needs = CPU_AVX | CPU_SHA,
	.jobs_a_pass = WIDE_PASS_MAX,
	.encrypt = cbc_encrypt,
	.decrypt = cbc_decrypt,
	.hmac_sha1 = hmac_sha1_streams,
	.hmac_sha256 = hmac_sha256_streams,
};
