/* For CPUs with AVX-512 but no VAES: eight lanes of AES-CBC, and sixteen of HMAC. */
#include "crypto/wide/vector128.h"

/* These CPUs add and rotate in one cycle, so one set keeps them busy. */
#define SHA1_SETS 1

#include "crypto/wide/cbc.h"
#include "crypto/wide/sha1_lanes.h"
#include "crypto/wide/sha256_lanes.h"

const struct wide_kernel wide_kernel_128 = {
	.name = "128-bit",
	.needs = CPU_AVX512,
	.jobs_a_pass = SHA1_LANES,
	.encrypt = cbc_encrypt,
	.decrypt = cbc_decrypt,
	.hmac_sha1 = hmac_sha1_lanes,
	.hmac_sha256 = hmac_sha256_lanes,
};
